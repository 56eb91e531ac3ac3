"""Which values are secrets, and the forms in which programs print them."""

import base64
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from loopctl.process.secrets.search import MIN_FRAGMENT, Secret, reads_as_words

MIN_LENGTH = 8  # masking a shorter value, or a plain word, would garble ordinary text
MIN_PHRASE_LENGTH = 16

# Patterns are compiled on first use: most commands meet no secret at all.
_SECRET_NAME = (
    r"(?i)(^|_)(KEYS?|PASS|PAT|AUTH|DSN|JWT|COOKIE|WEBHOOK|CUSTOM_HEADERS)(_|$)|_PWD$"
    r"|TOKEN(?!IZER|S)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|APIKEY|ACCESSKEY|PRIVATEKEY"
    r"|^LOOPCTL_DATABASE_URL$"
)
# A word such as AUTH or KEY at the start of a name is only its topic, as in AUTH_PROVIDER.
_TOPIC = r"(?i)^(?!.*(API|ACCESS|PRIVATE)_?KEY)(.*_)?(AUTH|KEY|JWT|COOKIE)_(?=[A-Z])"
_SETTING_NAME = (
    r"(?i)(^|_)(ALGORITHM|APP|BACKEND|BRANCH|BUCKET|CLASS|DATABASE|DB|DIR|DOMAIN|DRIVER|EMAIL|ENV"
    r"|ENVIRONMENT|FILE|FOLDER|FORMAT|HOST|HOSTS|IMAGE|LOCATION|MODEL|MODULE|NAME|ORIGINS|PATH"
    r"|PREFIX|PROJECT|PROVIDER|QUEUE|REGION|SERVICE|TABLE|TIMEZONE|TITLE|TYPE|TZ|VERSION|ZONE)$"
)
_URL = r"[a-z][a-z0-9+.:-]*://(?:(?P<user>[^/\s@]*)@)?[^/\s?#]*(?P<rest>\S*)"
# A password may hold `/` and `@`. A port and a path are none, as in host:80/@me.
_URL_PASSWORD = r"://[^/\s:@\[]*:(?!\d+/[a-z\d/._-]*[?#@])((?:(?!://)\S)+?)@(?![^/\s?,]*@)"
# Too vague to withhold a variable for, but enough to mask its value in a .env file.
_SECRET_HINT = r"(?i)(PWD?|PASS|SALT|PEPPER|PHRASE|MNEMONIC|SEED|(^|_)PIN)\d*$"
_PLACEHOLDER = r"(?i)((change|replace)[-_ ]?(me|this|with)|your[-_ ]).*|<.*>|.*([-_ ]here|x{6})"
_REGION = r"[a-z]{2,12}(-gov)?-(north|south|east|west|central)+-?\d"
_PLAIN_VALUES = (
    _REGION,
    r"[~.]*/\S*",  # a path
    r"\S+\.[a-z]+(:\d+)?",  # a host
    r"[a-z]+/[\w.+-]+(;.*)?",  # a media type
    r".+,.+",  # a list
    r".+-\d{1,2}[a-z]?[-.].+",  # a name with a version in it, as a model's
)
# By Python's quote, and by JavaScript's encodeURIComponent and encodeURI.
_LEFT_BY_URL_ENCODERS = ("/", "!'()*", "!'()*#$&+,/:;=?@")


def is_secret(name: str, value: str) -> bool:
    """Whether an environment variable is one that confined commands do not get."""
    if name.startswith(("LOOPCTL_INPUT_", "GIT_CONFIG_KEY_")):
        return False
    if name == "SSH_AUTH_SOCK" or ("@" in value and re.search(_URL_PASSWORD, value)):
        return True
    if not re.search(_SECRET_NAME, name) or re.fullmatch(_REGION, value):
        return False
    if re.fullmatch(_URL, value):
        return _is_secret_address(name) or bool(_tokens_in_url(value))
    is_setting = re.search(_SETTING_NAME, name) or not re.search(
        _SECRET_NAME, re.sub(_TOPIC, r"\2", name)
    )
    return not (is_setting and reads_as_words(value))


def without_secrets(env: Mapping[str, str], keep: Collection[str] = ()) -> dict[str, str]:
    return {
        name: value for name, value in env.items() if name in keep or not is_secret(name, value)
    }


def is_secret_in_file(name: str, value: str) -> bool:
    """Whether a value in a .env file is a secret: any is, but for settings and placeholders."""
    password = re.search(_URL_PASSWORD, value)
    if re.fullmatch(_PLACEHOLDER, password[1] if password else value) and not looks_random(value):
        return False
    if is_secret(name, value):
        return True
    if all(re.fullmatch(_URL, part.strip()) for part in value.split(",")):
        return any(_tokens_in_url(part.strip()) for part in value.split(","))
    if not reads_as_words(re.sub(r'; |^\["|", ?"|"\]$', " ", value)):  # also as a list
        return True
    if re.search(_SECRET_HINT, name):
        return True
    is_setting = (
        re.search(_SETTING_NAME, name)
        or re.search(_SECRET_NAME, name)  # is_secret has found it to be one
        or re.fullmatch("|".join(_PLAIN_VALUES), value)
    )
    return len(value) >= MIN_PHRASE_LENGTH and not is_setting


def names_a_secret(name: str, value: str) -> bool:
    return is_secret(name, value) or bool(re.search(_SECRET_HINT, name))


def looks_random(text: str) -> bool:
    """Whether text holds a run of letters and digits that only a generator would write."""
    runs = re.findall(r"[A-Za-z0-9]{12,}", text)
    return any((len(run) >= 20 or not run.isalpha()) and not reads_as_words(run) for run in runs)


def logins_in(text: str) -> list[str]:
    """The passwords and tokens in a text's URLs and authorization headers."""
    if "@" not in text and "authorization" not in text.lower():
        return []
    users = filter(looks_random, re.findall(r"://([^/\s:@]+)(?::\S*)?@", text))
    headers = re.findall(r"(?i)authorization: *\w+ +([^\s\"]+)", text)
    return [*re.findall(_URL_PASSWORD, text), *users, *headers]


def forms_of(name: str, value: str) -> Iterator[Secret]:
    """The texts to mask for one secret variable. Earlier stores rely on the order of numbers."""
    value = value.strip()
    if not _stands_out(name, value):
        return
    # A piece of a URL, such as its host, or of a key's heading, gives nothing away.
    in_pieces = "://" not in value and "-----" not in value
    yield Secret(name, os.fsencode(value), in_pieces)
    if (password := re.search(_URL_PASSWORD, value)) and _stands_out("PASS", password[1]):
        yield Secret(f"in {name}", os.fsencode(password[1]), True)
    escaped = [json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    for number, form in enumerate([*escaped, *_parts(value)], 1):
        if _stands_out(name, form):
            is_part = number > len(escaped) and "://" not in form
            yield Secret(f"{name} #{number}", os.fsencode(form), in_pieces or is_part)
    for number, encoded in enumerate(_encodings(password[1] if password else value), 1):
        if len(encoded) >= MIN_FRAGMENT and encoded != os.fsencode(value):
            yield Secret(f"{name} encoded #{number}", encoded, in_pieces or bool(password))


def _encodings(value: str) -> Iterator[bytes]:
    """A value as it stands in a URL or a form, in base64, as in a Basic login, and in hex."""
    data = os.fsencode(value)
    in_urls = [encode(data, safe="").encode() for encode in (quote, quote_plus)]
    # Where it starts in a group of three bytes decides its spelling. The characters at both ends
    # also depend on the neighbouring bytes.
    in_base64 = [
        base64.b64encode(bytes(before) + data)[start : (before + len(data)) * 4 // 3]
        for before, start in enumerate((0, 2, 3))
    ]
    yield from (*in_urls, *in_base64)
    yield from (form.replace(b"+", b"-").replace(b"/", b"_") for form in in_base64)
    others = [quote(data, safe=safe).encode() for safe in _LEFT_BY_URL_ENCODERS]
    yield from others
    yield from (re.sub(rb"%..", lambda x: x[0].lower(), form) for form in (*in_urls, *others))
    yield from (data.hex().encode(), data.hex().upper().encode())


def _parts(value: str) -> Iterator[str]:
    """The parts of a value that matter, which programs may print alone."""
    yield from re.findall(r"(?i)\b(?:bearer|basic) +(\S+)", value)
    yield from map(unquote, re.findall(_URL_PASSWORD, value))
    for line in map(str.strip, value.splitlines()):  # a diff marks each line of a key
        if len(line) >= MIN_PHRASE_LENGTH and not line.startswith("-----"):
            yield line
    for url in re.finditer(_URL, value):
        yield from _tokens_in_url(url[0])
    if "-----" in value or "://" in value:
        words = re.findall(r"(?<!\\)[A-Za-z0-9+/]{40,}", value.replace("\\n", " "))
        yield from (word for word in words if not reads_as_words(word))


def _is_secret_address(name: str) -> bool:
    """Whether knowing such a URL is enough to use it."""
    return bool(re.search(r"(?i)WEBHOOK|(^|_)DSN|^LOOPCTL_DATABASE_URL$", name))


def _tokens_in_url(value: str) -> list[str]:
    url = re.fullmatch(_URL, value)
    if not url:
        return []
    user = (url["user"] or "").partition(":")[0]
    words = re.findall(r"[\w%+~-]+", f"{user} {url['rest']}")
    named = re.findall(r"(?i)[?&;]\w*(?:password|pwd|token|secret|key|sig)=([^&;#]+)", value)
    random = (word for word in words if len(word) >= MIN_PHRASE_LENGTH and not reads_as_words(word))
    return [*named, *random]


def _stands_out(name: str, value: str) -> bool:
    """Whether a value is unusual enough that masking it would not garble ordinary text."""
    if len(value) < MIN_LENGTH:  # hunter2 does, but not the sha256 of JWT_ALGORITHM
        is_password = name.upper().endswith(("PASS", "PASSWORD", "SECRET", "TOKEN"))
        return is_password and bool(re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d)[!-~]{6,}", value))
    return (
        "".join(value.split()).isprintable()
        and not re.fullmatch(r"[a-z]{,10}", value)
        and not (value.startswith("/") and os.path.exists(value))
    )
