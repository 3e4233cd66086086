def main():
    return "ping"
