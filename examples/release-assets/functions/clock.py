from datetime import datetime, timezone


def main():
    return {"now": datetime.now(timezone.utc).isoformat()}
