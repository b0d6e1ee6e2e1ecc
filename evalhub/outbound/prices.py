from functools import cache

from evalhub.transcripts.messages import Usage


def list_price(model: str, url: str, usage: Usage) -> float | None:
    """US dollars by the bundled price list; None for a model that is not in it."""
    provider = provider_of(model, url)
    return _price(model, usage, provider_id=provider)[0] if provider else None


@cache
def provider_of(model: str, url: str) -> str | None:
    """Who sells the model: whoever is at that address, else its maker."""
    return _price(model, Usage(), provider_api_url=url)[1] or _price(model, Usage())[1]


def _price(model: str, usage: Usage, **provider: str) -> tuple[float | None, str | None]:
    import genai_prices  # Its list takes 75 MB, which only campaigns with a model need.

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    try:
        found = genai_prices.calc_price(tokens, model, **provider)  # type: ignore[call-overload]
    except (LookupError, ValueError):
        return None, None
    return float(found.total_price), found.provider.id
