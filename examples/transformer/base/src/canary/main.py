def main():
    return {"version": "canary"}
