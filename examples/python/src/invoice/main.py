"""POST /invoice with {"items": [{"price": "9.99", "quantity": 2}]}."""
from babel.numbers import format_currency
from flask import request

from billing.totals import total


def main():
    try:
        amount = total(request.get_json()["items"])
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return {"error": "expected items, each with a price and a quantity"}, 400
    return {"total": format_currency(amount, "EUR", locale="en_IE")}
