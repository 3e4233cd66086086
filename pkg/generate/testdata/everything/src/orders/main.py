def main():
    return "orders"
