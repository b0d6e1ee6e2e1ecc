"""The shop as a declared environment with a policy, and how the scripted agent reaches its tools."""

from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evalhub.demo.shop import ARTICLES, ORDERS, OWNERS, PARCELS, STOCK, check_stock, get_order
from evalhub.files.yaml_text import load_yaml
from evalhub.text import dump_json, load_json

DEFINITION = Path(__file__).with_name("environment.yaml")


class ToolFailed(Exception):
    """The call got no answer, so nobody knows whether it was carried out."""


def shop_environment() -> dict[str, Any]:
    stock = [check_stock(product, size) for product, sizes in STOCK.items() for size in (*sizes, None)]
    collections = {
        "orders": {id: get_order(id) | {"refunded": 0} for id in ORDERS},
        "parcels": PARCELS,
        "customers": {email: {"order": id, "newsletter": True} for id, email in OWNERS.items()},
        "stock": {f"{row['product']} {row['size']}": row for row in stock},
        "articles": {
            f"{topic}-{number}": article | {"topic": topic}
            for topic, articles in ARTICLES.items()
            for number, article in enumerate(articles, 1)
        },
        "tickets": {},
    }
    return dict(load_yaml(DEFINITION.read_text(encoding="utf-8"))) | {"collections": collections}


def call_tool(tools_url: str, name: str, arguments: dict[str, Any]) -> Any:
    url = urlsplit(tools_url)
    connection = (HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc, timeout=60)
    try:
        body = dump_json({"name": name, "arguments": arguments}).encode()
        connection.request("POST", url.path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise ToolFailed(f"{name} answered {response.status}")
        return load_json(response.read())["result"]
    except OSError as error:
        raise ToolFailed(f"{name} could not be reached: {error}") from None
    finally:
        connection.close()
