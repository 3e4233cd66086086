def main(): return "a"
# v2
