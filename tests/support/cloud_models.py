"""The scripted model as Amazon Bedrock and Google Vertex AI serve it, with dummy credentials."""

import base64
import json
import struct
import zlib

from tests.support.model_server import ModelServer, stream


class CloudServer(ModelServer):
    def environment(self):
        """Variables that leave the cloud's libraries nowhere to look but this server."""
        return {
            "HTTP_PROXY": self.url,  # which it refuses to be
            "HTTPS_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": self.url.removeprefix("http://"),
            "GCE_METADATA_IP": self.url.removeprefix("http://"),
            **self.settings(),
        }


class BedrockServer(CloudServer):
    def settings(self):
        return {"ANTHROPIC_BEDROCK_BASE_URL": self.url, "AWS_REGION": "us-east-1"}

    def credentials(self, folder):
        return {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}

    def deliver(self, connection, request, reply, message):
        frames = map(frame, stream(message, reply))
        connection.send_stream(frames, "application/vnd.amazon.eventstream")


def frame(event):
    """An event in AWS's binary event stream."""
    fields = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()

    def with_checksum(data):
        return data + struct.pack(">I", zlib.crc32(data))

    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    return with_checksum(with_checksum(lengths) + headers + body)


class VertexServer(CloudServer):
    def settings(self):
        return {
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "dummy-project",
            "CLOUD_ML_REGION": "us-east5",
        }

    def credentials(self, folder):
        from cryptography.hazmat.primitives import serialization as s
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())
        account = {
            "type": "service_account",
            "client_email": "dummy@example.com",
            "private_key": pem.decode(),
            "token_uri": f"{self.url}/token",
        }
        (folder / "account.json").write_text(json.dumps(account))
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json")}

    def answer(self, connection, request):
        if request.path == "/token":
            connection.send_json(200, {"access_token": "dummy-token", "expires_in": 3600})
        else:
            super().answer(connection, request)
