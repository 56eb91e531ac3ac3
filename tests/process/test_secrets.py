import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.process import secrets

SECRET = "abab-1234-abab"


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        variables = {
            "MY_TOKEN": SECRET,
            "DATABASE_URL": "postgres://app:hunter2-99@db/app",
            "DB_PASSWORD": "postgres",
        }
        patch.setattr(secrets.os, "environ", variables)
        secrets._masks.cache_clear()
        secrets._json_forms.cache_clear()
        secrets._json_forms()
    yield
    secrets._masks.cache_clear()
    secrets._json_forms.cache_clear()


@pytest.mark.parametrize(
    "name",
    ["ANTHROPIC_API_KEY", "GITHUB_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK"],
)
def test_secret_names(name):
    assert secrets.is_secret(name, "x")


@pytest.mark.parametrize("name", ["PATH", "PWD", "GIT_AUTHOR_NAME", "KEYBOARD", "MAX_TOKENS"])
def test_ordinary_names(name):
    assert not secrets.is_secret(name, "x")


def test_a_password_inside_a_url_is_masked_but_a_plain_word_is_not():
    assert secrets.mask("postgres hunter2-99") == "postgres [secret in DATABASE_URL]"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([SECRET, "ab", "abab-", "\n", "x"])), st.integers(1, 20))
def test_a_stream_is_masked_as_its_whole_would_be(pieces, size):
    data = "".join(pieces).encode()
    stream = secrets.StreamMask()
    out = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
    assert (out + stream.held).decode() == secrets.mask(data.decode())


def test_a_secret_is_masked_in_the_shapes_that_programs_give_it(project):
    line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
    env = {
        "SIGNING_KEY": f"-----BEGIN KEY-----\r\n{line}\r\n{line[::-1]}\r\n-----END KEY-----\r\n",
        "FILE_TOKEN": "read-from-a-file\n",
        "QUOTED_SECRET": 'say "sésame" twice',
        "DB_PASSWORD": "hunter2",
        "API_AUTH": "Bearer 0a1b2c3d4e",
        "CACHE_URL": "redis://:p%40ss-phrase@cache",
        "JWT_ALGORITHM": "sha256",
    }
    agent = """
        echo "$SIGNING_KEY" > key.pem; cat -n key.pem
        echo ${API_AUTH#Bearer } ${CACHE_URL/*%40/p@}
        echo [$FILE_TOKEN $DB_PASSWORD $JWT_ALGORITHM]
        python -c 'import json, os; print(json.dumps(os.environ["QUOTED_SECRET"]))'
    """
    project.json("run", project.spec(verify="cat key.pem", agent=agent), env=env)
    # Logs are read without the variables, so that only what was stored is tested.
    shown = project.loopctl("logs").stdout + project.loopctl("diff", env=env).stdout
    assert "sha256" in shown and "[secret QUOTED_SECRET" in shown and "+[secret SIGNING" in shown
    for leak in (line, line[::-1], "read-from", "same", "hunter2", "0a1b", "ss-phrase"):
        assert leak not in shown
