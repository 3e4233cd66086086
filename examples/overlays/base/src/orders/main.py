import os


def main():
    return {
        "database": os.environ.get("DB_CONNECTION", "none"),
        "logLevel": os.environ.get("LOG_LEVEL", "info"),
    }
