"""What model calls cost, from the price table that ships with genai-prices."""

from functools import cache

import msgspec

from loopctl.events import Usage

UNPRICED_TOKENS = 2_000_000  # the ceiling where `usd` cannot be one
DEFAULT_WINDOW_TOKENS = 200_000
CLOUD_PROVIDERS = ("aws", "google")  # which list the ids of Bedrock and Vertex


def is_priced(model: str) -> bool:
    return _find(model) is not None


def priced(model: str, usage: Usage, searches: int = 0) -> Usage:
    """`usage` with its cost filled in, which is 0 for a model with no known price."""
    import genai_prices

    found = _find(model)
    if found is None:
        return usage
    counts = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
        web_searches=searches or None,
    )
    price = genai_prices.calc_price(counts, found[0], provider_id=found[1])
    return msgspec.structs.replace(usage, usd=float(price.total_price))


@cache
def context_window(model: str) -> int:
    """How many tokens the model can read at once."""
    import genai_prices

    found = _find(model)
    if found is None:
        return DEFAULT_WINDOW_TOKENS
    price = genai_prices.calc_price(genai_prices.Usage(), found[0], provider_id=found[1])
    return price.model.context_window or DEFAULT_WINDOW_TOKENS


@cache
def _find(model: str) -> tuple[str, str | None] | None:
    import genai_prices

    name = model.rpartition("/")[2]  # agent programs write provider/model
    for provider in (None, *CLOUD_PROVIDERS):
        try:
            genai_prices.calc_price(genai_prices.Usage(input_tokens=1), name, provider_id=provider)
        except LookupError:
            continue
        return name, provider
    return None
