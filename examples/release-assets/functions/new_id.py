import uuid


def main():
    return {"id": str(uuid.uuid4())}
