import gzip
from email.message import EmailMessage

import pytest
from handmade import extracted, named_sections, pdf_file, word_file, zipped
from support import saved

from searchlab import Index, SearchlabError

SENDER = "From: ann@example.org"


def message(text="Body", subject="Owls", **content):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "ann@example.org", subject
    mail.set_content(text, **content)
    return mail


def body_of(mail):
    head, _, body = extracted(bytes(mail), "a.eml").text.partition("\n\n")
    assert head == SENDER
    return body


@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize(
    ("charset", "text"),
    [("utf-8", "crème"), ("iso-8859-2", "książka"), ("koi8-r", "сова"), ("iso-2022-jp", "東京")],
)
def test_a_message_is_decoded(charset, text, cte):
    content = bytes(message(f"{text} " * 30, subject=text, charset=charset, cte=cte))
    title, body = extracted(content.replace(b"\n", b"\r\n"), "a.eml")
    assert (title, body.split()) == (text, [*SENDER.split(), *[text] * 30])


@pytest.mark.parametrize(
    ("header", "shown"),
    [
        (b"=?iso-8859-1?q?Ren=E9?=\n =?utf-8?b?ZQ==?= <r@example.org>", "Renée <r@example.org>"),
        ("Renée <r@example.org>".encode(), "Renée <r@example.org>"),
        (b"Lee, Ann <broken@@", "Lee, Ann <broken@@"),
    ],
)
def test_headers_are_decoded_and_never_dropped(header, shown):
    assert extracted(b"To: " + header + b"\n\nHi", "a.eml").text == f"To: {shown}\n\nHi"


@pytest.mark.parametrize(
    ("charset", "data", "text"),
    [
        ("ks_c_5601-1987", "부엉이".encode("cp949"), "부엉이"),
        ("us-ascii", "it’s".encode("cp1252"), "it’s"),
        ("unknown-8bit", "crème".encode(), "crème"),
        ("utf-8; format=flowed; delsp=yes", b"unus \nual  \nowl", "unusual owl"),
    ],
)
def test_charsets_as_mail_programs_name_them(charset, data, text):
    content = f"Content-Type: text/plain; charset={charset}\n\n".encode() + data
    assert extracted(content, "a.eml").text == text


def test_alternatives_are_read_once():
    mail = message("See the HTML version")
    mail.add_alternative("<p>barn<p>owl<p hidden>preview", subtype="html")
    mail.get_payload()[1].add_related(b"\x89PNG\0", "image", "png", cid="<logo>")
    assert body_of(mail) == "barn\nowl"
    assert body_of(message("<p>only &amp; HTML", subtype="html")) == "only & HTML"
    mail = message("plain")
    mail.add_alternative("<img src=a>", subtype="html")
    assert body_of(mail) == "plain"


def test_attachments_are_read_or_named(caplog):
    mail = message()
    mail.add_attachment(message("Inner", subject="Première"))
    page = pdf_file("BT /F 10 Tf 50 700 Td (turbine) Tj ET")
    memo = word_file("<w:p><w:r><w:t>gearbox</w:t></w:r></w:p>")
    files = {"a.pdf": page, "é.docx": memo, "b.zip": zipped({"a": "b"}), "c.pdf": b"cut"}
    for name, data in files.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    mail.add_attachment("książka,1", subtype="csv", charset="iso-8859-2", filename="d.csv")
    assert body_of(mail).split() == [
        *("Body", "Subject:", "Première", *SENDER.split(), "Inner", "a.pdf", "turbine"),
        *("é.docx", "gearbox", "b.zip", "c.pdf", "d.csv", "książka,1"),
    ]
    assert "a.eml: b.zip is not read: it is an archive" in caplog.text
    assert "a.eml: c.pdf is not read: it is damaged" in caplog.text


@pytest.mark.parametrize("name", ["Inbox", "all.mbox", "all.mbox.gz"])
def test_a_hit_in_a_mailbox_has_the_line_of_its_message(name):
    separator = b"From ann@example.org Mon Jan  1 09:00:00 2024\n"
    first = separator + bytes(message("bat\n\n>From here\n" + "filler\n" * 200)) + b"\n"
    content = first + separator + bytes(message("crème", subject="Tea", cte="base64"))
    saved(gzip.compress(content) if name.endswith(".gz") else content, f"mail/{name}")
    index = Index("i")
    index.update("mail")
    assert [hit.line for hit in index.search("crème")] == [first.count(b"\n") + 1]
    [hit] = index.search("bat")
    assert (hit.title, hit.line, "bat From here" in hit.snippet) == (name, 1, True)


def mailbox(*mails, separator=b"From ann@example.org Mon Jan  1 09:00:00 2024\n", end=b"\n"):
    return b"".join(separator + bytes(mail) + end for mail in mails)


def test_a_hit_names_its_message_whatever_the_subjects():
    nameless = message("vole")
    del nameless["Subject"]
    page = message("<h1>Menu</h1><p>shrew", subtype="html")
    saved(mailbox(message("bat"), message("moth"), nameless, page), "mail/a.mbox")
    index = Index("i")
    index.update("mail")
    assert [index.search(word)[0].section for word in ("bat", "moth", "vole", "shrew")] == [
        *(["Message 1: Owls"], ["Message 2: Owls"], ["Message 3"], ["Message 4: Owls", "Menu"])
    ]
    assert index.search("message") == []


@pytest.mark.parametrize("form", [{"separator": b"From \r\n"}, {"end": b""}])
def test_mailboxes_as_programs_write_them(form):
    deleted = message(subject="Gone")
    deleted["X-Mozilla-Status"] = "0009"
    content = mailbox(message(), deleted, message(subject="Tea"), **form)
    names = [name for name, _ in named_sections(content, "Inbox")]
    assert names == ["Message 1: Owls", "Message 2: Tea"]
    of_old_mac = content.replace(b"\r\n", b"\n").replace(b"\n", b"\r")
    assert named_sections(of_old_mac, "a.mbox") == named_sections(content, "a.mbox")


@pytest.mark.parametrize(
    ("header", "text"),
    [
        (b"Content-Type: text/plain; name*", "Ym9keQ=="),
        (b"Content-Transfer-Encoding: Base64 ", "body"),
        (b"Content-Type: text/plain; name==?utf-8?q?caf=C3=A9?=", "café\nYm9keQ=="),
        (b"Content-Type: text/plain;\n name*0*=utf-8''caf%C3; name*1*=%A9", "café\nYm9keQ=="),
        ("Content-Type: text/plain; name=le café".encode(), "le café\nYm9keQ=="),
    ],
)
def test_headers_of_parts_as_programs_write_them(header, text):
    assert body_of(b"%s\n%s\n\nYm9keQ==\n" % (SENDER.encode(), header)) == text


@pytest.mark.parametrize(
    "bad",
    [b"Content-Type: message/rfc822\n\n" * 2000, b"Content-Type: a/b; name*=idna''a\n\na\n"],
    ids=["deep", "malformed"],
)
def test_a_bad_message_is_named_and_the_rest_of_its_mailbox_is_read(bad, caplog):
    content = mailbox(bad, message(), message(subject="Tea"))
    names = [name for name, _ in named_sections(content, "a.mbox")]
    assert names == ["Message 2: Owls", "Message 3: Tea"]
    assert "a.mbox: the message at line 1 is not read" in caplog.text
    with pytest.raises(SearchlabError, match=r"nest too deeply|it is damaged"):
        named_sections(bad, "a.eml")


def test_a_sentence_that_starts_with_from_starts_no_message():
    content = mailbox(message("Hello\n\nFrom Monday we open at 9:30."), message(subject="Tea"))
    names = [name for name, _ in named_sections(content, "a.mbox")]
    assert names == ["Message 1: Owls", "Message 2: Tea"]


def test_messages_that_share_a_section_are_named_by_their_range(monkeypatch):
    monkeypatch.setattr("searchlab.ingest.sections.MAX_SECTIONS", 4)
    names = [name for name, _ in named_sections(mailbox(*[message()] * 3), "a.mbox")]
    assert names == ["Message 1 to Message 2", "Message 3: Owls"]


def test_a_saved_page_gives_its_title_and_text(caplog):
    archive = message("<title>Owls</title><p>crème", subtype="html", cte="quoted-printable")
    del archive["Subject"]
    archive.replace_header("From", '"Saved by a browser" <a@example.org>')
    archive.add_related("p { color: red }", subtype="css")
    archive.add_related(b"\x89PNG\0", "image", "png", disposition="inline")
    assert extracted(bytes(archive), "a.mht") == ("Owls", "crème")
    assert not caplog.text


def test_mail_is_known_by_its_headers_and_notes_are_not():
    content = bytes(message("crème", cte="base64"))
    apple = b"%d\n%s<plist/>" % (len(content), content)
    for name, data in (("1700.M1.host:2,S", content), ("a.txt", content), ("1.emlx", apple)):
        assert extracted(data, name) == ("Owls", f"{SENDER}\n\ncrème")
    for name, text in (("a.txt", "From: Ann\nSubject: Owls\n\nHi"), ("a.patch", content.decode())):
        assert extracted(text, name) == (name, text)
