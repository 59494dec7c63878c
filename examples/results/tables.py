def written_pages():
    return {}
