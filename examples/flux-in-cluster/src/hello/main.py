import os


def main():
    return os.environ.get("GREETING", "Hello") + ", world!\n"
