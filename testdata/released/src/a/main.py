def main(): return "a"
