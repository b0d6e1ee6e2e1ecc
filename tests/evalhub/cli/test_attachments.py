from evalhub.cli.attachments import find_file


def test_no_name_leads_to_a_hidden_file_or_out_of_the_sheet_s_folder(tmp_path):
    folder = tmp_path.resolve() / "sheets"
    (folder / "files").mkdir(parents=True)
    for path in (tmp_path / "outside.txt", folder / ".env", folder / "files" / "bill.pdf"):
        path.write_text("x")
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert find_file("bill.pdf", folder, "tasks") == folder / "files" / "bill.pdf"
    for name in (".env", "../outside.txt", str(tmp_path / "outside.txt"), "link.txt"):
        assert find_file(name, folder, "tasks") is None
