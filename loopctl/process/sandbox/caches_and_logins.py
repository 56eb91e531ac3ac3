"""Where package managers keep their caches, and where programs keep logins."""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from loopctl import toolchains

_LOGINS = """
    {home}/.ssh {home}/.gnupg {home}/.netrc {home}/.git-credentials {config}/git/credentials
    {home}/.aws {home}/.azure {home}/.oci {home}/.kube {home}/.docker {config}/containers/auth.json
    {config}/gcloud {config}/gh {config}/glab-cli {config}/hub {config}/doctl {config}/rclone
    {config}/op {config}/sops {home}/.password-store {data}/keyrings {home}/Library/Keychains
    {home}/.vault-token {home}/.terraform.d/credentials.tfrc.json {home}/.pgpass {home}/.my.cnf
    {home}/.pypirc {config}/pypoetry/auth.toml {data}/uv/credentials {home}/.gem/credentials
    {cargo}/credentials {cargo}/credentials.toml {xdg_cache}/huggingface/token
    {xdg_cache}/huggingface/stored_tokens
    {config}/anthropic {home}/.config/anthropic {home}/.anthropic {home}/.claude {home}/.claude.json
    {home}/.codex {home}/.gemini {home}/.qwen {home}/.cursor {home}/.copilot {home}/.pi
    {config}/github-copilot {config}/goose {data}/amp {data}/opencode {home}/.aider.conf.yml
    {home}/.bash_history {home}/.zsh_history {home}/.mozilla {config}/google-chrome
    {config}/chromium
"""
_LOGIN_VARIABLES = (
    "ANTHROPIC_CONFIG_DIR ANTHROPIC_IDENTITY_TOKEN_FILE CLAUDE_CONFIG_DIR CODEX_HOME GH_CONFIG_DIR "
    "AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS "
    "CLOUDSDK_CONFIG AZURE_CONFIG_DIR KUBECONFIG DOCKER_CONFIG GNUPGHOME NETRC SSH_AUTH_SOCK"
)
# Installs need these files for their registry's address, so only one with a login is hidden.
_SETTINGS = "{home}/.npmrc {home}/.yarnrc.yml {home}/.m2/settings.xml {gradle}/gradle.properties"
_LOGIN_IN_SETTINGS = rb"(?i)_auth|npmAuth|password|token"
# Whoever reaches one of these can have an unconfined program started.
_SERVICES = """
    /run/docker.sock /run/podman /run/containerd /run/dbus /run/systemd/private {runtime}/bus
    {runtime}/systemd {runtime}/docker.sock {runtime}/podman {runtime}/gnupg {runtime}/keyring
    {home}/.colima {home}/.lima {home}/.orbstack/run {home}/.rd/docker.sock /tmp/tmux-{user}
"""
# Databases, name services, logs and displays, which checks need. Other sockets are hidden.
_DATA_SOCKETS = (
    r"(?i)\.s\.PGSQL\.|mysql|mariadb|redis|valkey|mongo|memcache|/nscd/|/nslcd/|/sss/|winbind|avahi"
    r"|/systemd/(resolve|userdb|journal)/|/\.X11-unix/|/wayland-|/pulse/|/pipewire-|nvidia|^/nix/"
)
_LISTENING_SOCKET = rb"(?m)^\S+ \S+ \S+ 00010000 \S+ \S+ +\d+ (/.*)$"


def caches() -> list[str]:
    """The package caches.

    Those of installed programs are created, since a rule needs a real path.
    """
    found = []
    for tool in toolchains.known():
        for path in _named_by(" ".join(tool.cache_variables)):
            _make(path + "/")
            found.append(path)
        paths = expand(" ".join(tool.caches)) if tool.caches else []
        found += paths
        missing = [path for path in paths if not os.path.exists(path)]
        # A project's own environment may have pip and uv where PATH has no Python.
        if missing and (tool.name == "python" or any(map(shutil.which, tool.commands))):
            for path in missing:
                _make(path)
    return found


def credentials() -> list[str]:
    """The places that hold logins, and the sockets that act with the user's full rights."""
    found = expand(_LOGINS) + expand(_SERVICES) + _named_by(_LOGIN_VARIABLES)
    for path in expand(_SETTINGS):
        with suppress(OSError):
            if re.search(_LOGIN_IN_SETTINGS, Path(path).read_bytes()):
                found.append(path)
    return found


def service_sockets() -> list[str]:
    """The Unix sockets on which programs listen now, and through which they act unconfined."""
    # An engine's socket that is mounted into a container is not listed there.
    hosts = (os.environ.get(name, "") for name in ("DOCKER_HOST", "CONTAINER_HOST"))
    found = [host.removeprefix("unix://") for host in hosts if host.startswith("unix:///")]
    with suppress(OSError):  # only Linux lists them
        listed = re.findall(_LISTENING_SOCKET, Path("/proc/net/unix").read_bytes())
        found += [x for x in map(os.fsdecode, listed) if not re.search(_DATA_SOCKETS, x)]
    return [path for path in dict.fromkeys(found) if _is_socket(path)]


def _is_socket(path: str) -> bool:
    with suppress(OSError):
        return Path(path).is_socket()
    return False


def user_git_config() -> list[str]:
    return expand("{home}/.gitconfig {config}/git/config") + _named_by("GIT_CONFIG_GLOBAL")


def expand(templates: str) -> list[str]:
    """The paths that these stand for, with names such as {home} and {config} filled in."""
    home = os.path.expanduser("~")
    mac = sys.platform == "darwin"

    def folder(variable: str, default: str) -> str:
        return (_named_by(variable) or [os.path.join(home, default)])[0]

    xdg_cache = folder("XDG_CACHE_HOME", ".cache")
    data = folder("XDG_DATA_HOME", ".local/share")
    folders = {
        "home": home,
        "user": os.getuid(),
        "xdg_cache": xdg_cache,
        "cache": f"{home}/Library/Caches" if mac else xdg_cache,
        "config": folder("XDG_CONFIG_HOME", ".config"),
        "data": data,
        "runtime": folder("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}"),
        "pnpm": folder("PNPM_HOME", "Library/pnpm" if mac else f"{data}/pnpm"),
        "cargo": folder("CARGO_HOME", ".cargo"),
        "go": folder("GOPATH", "go"),
        "gradle": folder("GRADLE_USER_HOME", ".gradle"),
    }
    return [template.format_map(folders) for template in templates.split()]


def _named_by(variables: str) -> list[str]:
    values = (os.environ.get(name, "") for name in variables.split())
    paths = (path for value in values for path in value.split(os.pathsep))
    return [path for path in paths if os.path.isabs(path) and path != os.devnull]


def _make(path: str) -> None:
    with suppress(OSError):  # with a read-only HOME the programs do without their caches
        folder, name = os.path.split(path)
        if name.startswith("."):
            os.makedirs(folder, exist_ok=True)
            Path(path).touch()
        else:
            os.makedirs(path, exist_ok=True)
