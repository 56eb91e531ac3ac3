"""What an agent program needs of the sandbox, beyond what every confined command gets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProgramNeeds:
    """Paths are absolute, and a folder's ends in a slash. A program always keeps the network."""

    write: tuple[str, ...] = ()  # its login and its sessions
    read: tuple[str, ...] = ()  # what would be hidden, such as a cloud's login
    settings: tuple[str, ...] = ()  # they name commands that it later runs unconfined
    variables: frozenset[str] = frozenset()  # the secret ones that it gets
    has_own_sandbox: bool = False  # which cannot start under Landlock, so only mounts confine it
