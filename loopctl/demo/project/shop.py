"""Prices for a small shop, in cents. Each function has a bug, for the demo to repair."""


def subtotal(lines: list[tuple[int, int]]) -> int:
    return sum(price + quantity for price, quantity in lines)


def discounted(cents: int, percent: int) -> int:
    return cents * percent // 100


def label(cents: int) -> str:
    return f"${cents // 100}.{cents % 100}"
