def main(): return "b"
