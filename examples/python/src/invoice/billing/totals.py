from decimal import ROUND_HALF_UP, Decimal

VAT = Decimal("0.23")


def total(items):
    """Return the sum of the items, with VAT, to the cent."""
    net = sum(Decimal(str(item["price"])) * int(item["quantity"]) for item in items)
    return (net * (1 + VAT)).quantize(Decimal("0.01"), ROUND_HALF_UP)
