"""What counts as a secret, and how it is found, in process."""

import base64
import json
import random
import re
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.process import secrets
from loopctl.process.secrets import search
from loopctl.process.secrets.known import known
from loopctl.store.sealing import Keyring, ModelOutput, seal, unseal

KEY = "sk_test_FAKE4eC39HqLyjWDarjtT1zdp7dcQx8Lm2Vb6Nn0Kp5Fg0Hj"
REPEATING = "abab-1234-abab"


@pytest.fixture
def given_variables(monkeypatch):
    """Start again as a process that has only these variables."""

    def start(**variables):
        monkeypatch.setattr(secrets.os, "environ", variables)
        known.cache_clear()

    yield start
    known.cache_clear()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "x") for name in ("ANTHROPIC_API_KEY", "GITHUB_TOKEN", "PGPASSWORD")),
        *((name, "x") for name in ("AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "API_KEY_PROD")),
        ("SECRET_KEY_BASE", "correct-horse-battery"),
        ("AUTH_PASSWORD_OLD", "correct-horse-battery"),
        ("JWT_SIGNER", "q8Zr1x0PlmW3"),
        ("DATABASE_URL", "postgres://app:pw@db/app"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example.com/services/abc"),
        ("AUTH_URL", "https://example.com/login?token=abcdefgh1"),
    ],
)
def test_secret_variables(name, value):
    assert secrets.is_secret(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "x") for name in ("PATH", "PWD", "GIT_AUTHOR_NAME", "KEYBOARD", "MAX_TOKENS")),
        ("AUTH_URL", "http://localhost:3000"),
        ("TOKEN_ENDPOINT", "https://login.example.com/oauth2/token"),
        ("KEY_VAULT_REGION", "us-east-1"),
        ("SECRETS_AREA", "eu-central-1"),
        ("AUTH_SERVICE", "auth-service"),
        ("AUTH_FLAVOUR", "google-oauth2"),
        ("SECRET_NAME", "prod/billing/database"),
    ],
)
def test_ordinary_variables(name, value):
    assert not secrets.is_secret(name, value)


def test_a_password_inside_a_url_is_masked_but_its_host_and_a_plain_word_are_not(given_variables):
    url = "postgres://app:hunter2-99@db.internal:5432/app"
    given_variables(DATABASE_URL=url, DB_PASSWORD="postgres")
    assert secrets.mask(f"postgres hunter2-99 db.internal:5432/app {url}") == (
        "postgres [secret in DATABASE_URL] db.internal:5432/app [secret DATABASE_URL]"
    )


def test_env_files_give_secrets_under_any_name_and_settings_stay(given_variables, tmp_path):
    hidden = ["q8Zr1x0PlmW3", "with a # sign 9x", "correct-horse-battery", "Summer2024!"]
    hidden += ["n3st3d-v4lue", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "T0kenInAPath0123456789"]
    hidden += ["v3nd0r3d-v4lue", "d33p-d0wn-v4lue"]
    shown = ["production", "us-east-1", "http://localhost:3000/api", "myapp.settings.dev", "3000"]
    shown += ["change-me-pl3as3", "billing-worker-service", "claude-sonnet-5-6", "1nst4ll3d-f1le"]
    files = {
        ".env": f"\ufeffONE={hidden[0]} # note\r\nexport TWO='{hidden[1]}'\r\nTHREE = {hidden[2]}\n"
        f"MODE={shown[0]}\nWHERE={shown[1]}\nAPI={shown[2]}\nCONFIG={shown[3]}\nPORT={shown[4]}\n"
        f"SEED={shown[5]}\nWORKER={shown[6]}\nLLM_MODEL={shown[7]}\nCOPY=${{ONE}}\n",
        ".env.example": f"SEED={shown[5]}\n",
        ".env.local": f'PEM="-----BEGIN KEY-----\\n{hidden[5]}\\n-----END KEY-----"\n'
        f"HOOK=https://example.com/in/{hidden[6]}\n",
        f"{shown[6]}/api/prod.env": f'FOUR="{hidden[3]}"\nFIVE={hidden[4]}',
        "vendor/api/.env": f"SEVEN={hidden[7]}",
        ".deploy/live/eu/web/.env": f"EIGHT={hidden[8]}",
        "node_modules/x/.env": f"SIX={shown[8]}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    given_variables()
    secrets.learn_env_files(tmp_path)
    assert [value for value in hidden if not secrets.mask(value).startswith("[secret ")] == []
    assert [secrets.mask(value) for value in shown] == shown


def test_every_long_fragment_is_found_wherever_it_lies(given_variables):
    given_variables(STRIPE_KEY=KEY)
    for start in range(len(KEY) - 11):
        for padding in (*range(9), search.BLOCK - start % 16):
            text = " " * padding + f"{KEY[start : start + 12]}..."
            assert secrets.mask(text).strip() == f"[secret STRIPE_KEY {start}:{start + 12}]..."
            assert secrets.unmask(secrets.mask(text)) == text


def test_the_ordinary_words_in_a_secret_are_left_alone(given_variables):
    given_variables(APP_SECRET="development-mode-only-42")
    assert secrets.mask("in development-mode") == "in [secret APP_SECRET 0:16]"
    assert secrets.mask("a development-server") == "a development-server"


def test_a_stream_is_masked_as_its_whole_would_be(given_variables):
    given_variables(MY_TOKEN=REPEATING, STRIPE_KEY=KEY, DB_PASSWORD="hunter2")
    words = [REPEATING, KEY, KEY[9:30] + " ", "hunter2", "hunt", "ab", "\n", "x", "é"]
    words += [KEY[:5], KEY[5:], "er2", "\x1b[01;31m\x1b[K", "\\u001b[m"]

    @settings(derandomize=True, max_examples=400, deadline=None)
    @given(st.lists(st.sampled_from(words)), st.integers(1, 70))
    def check(pieces, size):
        data = "".join(pieces).encode()
        stream = secrets.StreamMask()
        out = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
        assert (out + stream.held).decode() == secrets.mask(data.decode())

    check()


def test_a_sealed_record_comes_back_exactly_and_a_written_mask_opens_nothing(
    given_variables, tmp_path
):
    quoted = 'sésame "ouvre-toi" \\ 1234 éééé'
    words = [KEY, KEY[5:25], quoted, quoted[1:-2], "[secret STRIPE_KEY]", '"', "\\", "\n", "é", "1"]
    words += [f"{KEY[:20]}\x1b[m{KEY[20:]}", f"{KEY[3:9]}\x1b[31m{KEY[9:30]}"]
    keyring, chance = Keyring(tmp_path / "keyring"), random.Random(1)
    for _ in range(100):
        texts = ["".join(chance.choices(words, k=4)) for _ in range(2)]
        record = json.dumps({texts[0]: [texts[1], 2**70], "sealed": []}, ensure_ascii=False)
        given_variables(STRIPE_KEY=KEY, SESAME_TOKEN=quoted)
        stored = seal(f'{{"a":{record},"b":"{KEY}"}}'.encode(), lambda: keyring)
        assert "4eC39HqLyjWD" not in stored and "ouvre-toi" not in stored

        given_variables(STRIPE_KEY=KEY[::-1])  # another value opens nothing
        assert json.loads(unseal(stored)[0])["b"] == "[secret STRIPE_KEY]"
        assert "STRIPE_KEY" in unseal(stored)[1]
        keyring.load()
        assert json.loads(unseal(stored)[0]) == {"a": json.loads(record), "b": KEY}


def test_a_models_output_opens_on_a_machine_without_the_secret(given_variables, tmp_path):
    record = json.dumps({"thinking": f"It is {KEY}."}).encode()
    given_variables(STRIPE_KEY=KEY)
    stored = seal(ModelOutput(record), lambda: Keyring(tmp_path / "keyring"), is_shared=True)
    given_variables()
    assert unseal(stored) == (record, [])
    assert secrets.mask(KEY) == "[secret STRIPE_KEY]"


def test_a_mask_that_was_written_in_place_of_a_secret_is_found(given_variables, tmp_path):
    written = "[secret STRIPE_KEY]"
    (tmp_path / ".env").write_text(f"STRIPE_KEY={KEY}\n")
    given_variables()
    secrets.learn_env_files(tmp_path)
    assert secrets.overwritten_secrets(tmp_path, {}) == {}
    before = {"app.py": KEY, "key.txt": KEY, "copy.py": "", "notes.md": "", "old.py": written}
    for name in (*before, ".env"):
        (tmp_path / name).write_text(f"key = {written} and [secret NO_SUCH_KEY]")
    (tmp_path / "comment.py").write_text(f"# The log shows {written} here.")
    before["comment.py"] = ""
    originals = {name: text.encode() for name, text in before.items()} | {"deleted.py": b"x"}
    found = secrets.overwritten_secrets(tmp_path, originals)
    assert found == dict.fromkeys([".env", "app.py", "key.txt", "copy.py"], written)


@pytest.mark.parametrize("user", ["a", "al", "app"])
def test_a_secret_is_masked_in_base64_and_in_a_url(given_variables, user):
    password = "p@ss/w0rd+x 9&Zq"
    given_variables(DB_PASSWORD=password, STRIPE_KEY=KEY)
    for form in (quote(password, safe=""), quote_plus(password)):
        assert re.fullmatch(r"/\?p=\[secret DB_PASSWORD encoded #\d\]", secrets.mask(f"/?p={form}"))
    for secret in (password, KEY):
        login = base64.b64encode(f"{user}:{secret}".encode()).decode()
        masked = secrets.mask(login)
        assert len(re.sub(secrets.MASK, "", masked)) < 12
        assert secrets.unmask(masked) == login


@pytest.mark.parametrize(
    "encode",
    [
        quote,
        lambda value: quote(value, safe="!'()*"),
        lambda value: re.sub("%..", lambda x: x[0].lower(), quote_plus(value)),
        lambda value: base64.urlsafe_b64encode(value.encode()).decode(),
        lambda value: value.encode().hex(),
        lambda value: value.encode().hex().upper(),
    ],
)
def test_other_usual_spellings_of_a_secret_are_masked_whole(given_variables, encode):
    password = "p@s>/w0r?+x 9&Z!q~"
    given_variables(DB_PASSWORD=password)
    masked = secrets.mask(encode(password))
    assert re.fullmatch(secrets.MASK, masked)
    assert secrets.unmask(masked) == encode(password)
