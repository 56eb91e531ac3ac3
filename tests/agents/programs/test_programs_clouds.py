"""The built-in agent through the SDK's Bedrock and Vertex clients, with a scripted model."""

import pytest

from tests.support.cloud_models import BedrockServer, VertexServer
from tests.support.model_server import call, say

CLOUDS = {
    "bedrock": (
        BedrockServer,
        "botocore",
        "/model/global.anthropic.claude-sonnet-5-6/invoke-with-response-stream",
        "AWS4-HMAC-SHA256 Credential=dummy-id/",
    ),
    "vertex": (
        VertexServer,
        "google.auth",
        "/v1/projects/dummy-project/locations/us-east5/publishers/anthropic/models/"
        "claude-sonnet-5-6:streamRawPredict",
        "Bearer dummy-token",
    ),
}


@pytest.mark.parametrize("backend", CLOUDS)
def test_a_repair_ends_verified(project, backend):
    server_type, library, path, signature = CLOUDS[backend]
    pytest.importorskip(library)
    with server_type([call("shell", command="touch done"), say("Done.")]) as server:
        project.env |= server.environment() | server.credentials(project.root)
        run = project.run(agents=[{"backend": backend}], verify="test -e done")

    assert (run["status"], server.violations) == ("verified", [])
    assert [request.path for request in server.requests] == [path, path]
    assert server.requests[0].headers["authorization"].startswith(signature)
    assert run["usage"]["tokens"] == server.tokens
    assert run["usage"]["usd"] > 0


@pytest.mark.parametrize("backend", CLOUDS)
def test_without_credentials_no_run_is_made(project, backend):
    server_type, library, *_ = CLOUDS[backend]
    pytest.importorskip(library)
    with server_type() as server:
        project.env |= server.environment()
        spec = project.spec(agents=[{"backend": backend}], verify="false")
        done = project.loopctl("run", spec, code=2)

    assert "credentials" in done.stderr
    assert not server.requests
