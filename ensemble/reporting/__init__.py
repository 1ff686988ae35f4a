def write_report(runs, path):
    path.write_text("")
