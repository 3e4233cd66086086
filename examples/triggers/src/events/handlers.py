from datetime import datetime

from flask import current_app, request


def report():
    return {"id": request.headers.get("X-Fission-Params-Id", "hourly"), "at": datetime.now().isoformat()}


def consume():
    current_app.logger.info("order: %s", request.get_data(as_text=True))
    return "ok"


def audit():
    current_app.logger.info("%s pod", request.headers.get("X-Kubernetes-Event-Type"))
    return "ok"
