"""How an amount and a change in it are printed."""


def number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1e4 else f"{value:,.2f}"


def change(before: float, after: float) -> str:
    """For example `1,000 -> 1,030 (+3.00 %)`."""
    percent = (after - before) / abs(before) * 100 if before else 0
    amount = f"{percent:+.2f} %" if abs(percent) >= 0.005 else f"{after - before:+.6g}"
    return f"{number(before)} -> {number(after)} ({amount})"
