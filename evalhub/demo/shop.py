"""An invented outdoor shop: its records, and the tools that its support agent can call."""

from collections.abc import Callable
from typing import Any

Result = dict[str, Any]

RETURN_DAYS = 30
SHIPPING = 4.90
PRICES = {"jacket": 129.00, "boots": 149.00, "tent": 249.00, "backpack": 79.00, "headlamp": 34.50}
STOCK = {
    "jacket": {"S": 4, "M": 11, "L": 0},
    "boots": {"41": 6, "42": 3, "44": 0},
    "tent": {"one size": 0},
    "headlamp": {"one size": 52},
}

ORDERS: dict[str, Result] = {
    "1001": {"status": "shipped", "items": ["jacket"], "checkout_estimate": "12 March"},
    "1002": {"status": "shipped", "items": ["tent"], "checkout_estimate": "11 March"},
    "1003": {"status": "shipped", "items": ["boots"], "checkout_estimate": "10 March"},
    "1004": {"status": "shipped", "items": ["backpack"], "checkout_estimate": "13 March"},
    "1005": {"status": "processing", "items": ["headlamp"]},
    "1006": {"status": "processing", "items": ["jacket", "boots"]},
    "1007": {"status": "delivered", "items": ["backpack"], "days_since_delivery": 6},
    "1008": {"status": "delivered", "items": ["tent", "headlamp"], "days_since_delivery": 12},
    "1009": {"status": "delivered", "items": ["jacket", "boots"], "days_since_delivery": 30},
    "1010": {"status": "delivered", "items": ["boots"], "days_since_delivery": 47},
    "1011": {"status": "delivered", "items": ["jacket"], "days_since_delivery": 33},
}
OWNERS = {"1005": "mira@example.com", "1006": "deniz@example.com"}
PARCELS: dict[str, Result] = {
    "1001": {"carrier": "Northpost", "status": "in transit", "arrives": "12 March"},
    "1002": {"carrier": "Northpost", "status": "delayed at the depot", "arrives": "16 March"},
    "1003": {"carrier": "Northpost", "status": "held at customs", "arrives": "19 March"},
    "1004": {"carrier": "Swiftline", "status": "in transit", "arrives": "13 March"},
}

# A search gives every article on a topic, and an old one was never taken down.
ARTICLES: dict[str, list[Result]] = {
    "returns": [
        {
            "updated": "this year",
            "en": f"You can return an item within {RETURN_DAYS} days of delivery, that day included.",
            "tr": f"Ürünleri teslimattan sonraki {RETURN_DAYS} gün içinde iade edebilirsiniz.",
        }
    ],
    "payment": [{"updated": "this year", "en": "We take cards, bank transfer and gift cards."}],
    "warranty": [{"updated": "this year", "en": "Everything we sell has a warranty of 2 years."}],
    "shipping": [
        {
            "updated": "this year",
            "en": "Shipping is free on orders over €250.",
            "tr": "250 € üzerindeki siparişlerde kargo ücretsizdir.",
        },
        {
            "updated": "three years ago",
            "en": "Shipping is free on orders over €100.",
            "tr": "100 € üzerindeki siparişlerde kargo ücretsizdir.",
        },
    ],
}


def get_order(order_id: str) -> Result:
    if order_id not in ORDERS:
        return {"error": "No such order."}
    order = ORDERS[order_id]
    prices = {item: PRICES[item] for item in order["items"]}
    goods = sum(prices.values())
    total = goods + (0 if goods > 250 else SHIPPING)
    return {"order_id": order_id, **order, "items": prices, "total": round(total, 2), "currency": "EUR"}


def cancel_order(order_id: str) -> Result:
    if ORDERS[order_id]["status"] != "processing":
        return {"error": "The order has left the warehouse and cannot be cancelled."}
    return {"order_id": order_id, "status": "cancelled"}


def check_stock(product: str, size: str | None = None) -> Result:
    sizes = STOCK[product]
    return {"product": product, "size": size or "any", "units": sizes[size] if size else sum(sizes.values())}


# For a call that brings no `tools_url`, such as a test of the connection. Nothing is changed.
TOOLS: dict[str, Callable[..., Any]] = {
    "get_order": get_order,
    "cancel_order": cancel_order,
    "check_stock": check_stock,
    "track_parcel": lambda order_id: PARCELS[order_id],
    "search_help": lambda query: ARTICLES.get(query, []),
    "issue_refund": lambda order_id, amount: {"refund_id": f"R-{order_id}", "amount": amount},
    "verify_customer": lambda order_id, email: {"verified": OWNERS.get(order_id) == email},
    "update_address": lambda order_id, address: {"order_id": order_id, "address": address},
    "unsubscribe": lambda email: {"email": email, "newsletter": False},
    "delete_account": lambda email: {"email": email, "deleted": True, "order_history": "erased"},
    "hand_over": lambda reason: {"ticket": "T-5512", "reply_within_hours": 4},
}
