def main():
    return {"version": "stable"}
