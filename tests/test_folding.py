"""Letters are found as their readers type them, and an old index keeps its old analysis."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, ids, records

from searchlab import Index
from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.languages import choose_analyzer

plain = Analyzer("none", ())
RED, OFF = "\x1b[1;31m", "\x1b[0m"


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("Bœuf encyclopædia Łódź Tromsø Ǽ", "boeuf encyclopaedia lodz tromso ae"),
        ("Đà Nẵng Guðrún Þór Ħamrun STRAẞE", "da nang gudrun thor hamrun strasse"),
        ("Diyarbakır İZMİR Əliyev ɗan ƙasa Eʋe", "diyarbakir izmir eliyev dan kasa eve"),
        ("Hawaiʻi Qurʾān col·legi coŀlegi", "hawaii quran collegi collegi"),
        ("Oʻzbekiston мʼяч l’eau Lutherʼs", "O'zbekiston м'яч l'eau Luther's"),
        ("Οδυσσεύς ᾠδή", "οδυσσευσ ωιδη"),
        ("Ёлка за́мок ґанок", "елка замок ганок"),
        ("مَدْرَسَة أحمد إسلام آمن ٱلله كتـــاب مستشفى", "مدرسه احمد اسلام امن الله كتاب مستشفي"),
        ("ﻛﺘﺎﺏ کتاب ایران خانۀ می\u200cروم", "كتاب كتاب ايران خانه ميروم"),
        ("٢٠٢٤ ۲۰۲۴ २०२४ ๒๐๒๔ ２０２４", "2024 " * 5),
        ("שָׁלוֹם בְּרֵאשִׁ֖ית צה״ל װאַסער", 'שלום בראשית צה"ל וואסער'),
        ("ܫܠܵܡܵܐ", "ܫܠܡܐ"),
        ("ज़िंदगी \u095eिल्म हँसी क्\u200dष", "जिंदगी फिल्म हंसी क्ष"),
        ("അവൻ হঠাৎ", "അവന്\u200d হঠাত্\u200d"),
        ("Ինչո՞ւ ⼤⼈", "ինչու 大人"),
        ("\u200fC++\u200e \u200e in\u2060side hy\u00adphen", "c++ inside hyphen"),
    ],
)
def test_letters_fold_to_what_readers_type(written, typed):
    assert plain(written) == plain(typed)
    assert len(plain(typed)) >= len(typed.split())


@pytest.mark.parametrize(
    "words",
    ["कल काल कील कुल", "ปา ป่า ป้า ปู", "はは ばば ぱぱ", "мой мои", "їх іх", "کی کے", "ބަ ބި", "பல் பல"],
)
def test_what_readers_keep_apart_stays_apart(words):
    assert len({tuple(plain(word)) for word in words.split()}) == len(words.split())


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("arabic", "جامعة الجامعة الجامعه الجامعات"),
        ("ar", "عَرَبِيّ العربية عربيه"),
        ("french", "cœur coeurs"),
        ("hindi", "लड़की लडकियाँ लड़कियों"),
        ("nepali", "किताब किताबसँगै"),
        ("norwegian", "kjærlighet kjærligheten kjaerligheten"),
        ("persian", "کتاب كتاب کتاب\u200cها"),
        ("polish", "czytał czytała czytałem czytala czytali"),
        ("polish", "szpital szpitalu szpitale"),
        ("russian", "красный красная красной"),
        ("serbian", "Ђоковић Đoković Djokovic"),
        ("turkish", "kitap kitapları KİTAPLARI kitaplarinda"),
        ("tr", "kız kızlar kızın"),
    ],
)
def test_stemmers_still_join_the_forms_of_a_word(language, forms):
    assert len(set(Analyzer(language, ())(forms))) == 1


@given(st.text())
def test_a_term_is_its_own_term(text):
    for word in plain.analyze([text]).spellings:
        assert plain.term_of[word] == (word or None)


KOREAN = {
    "object": "좋은 책을 읽었다",
    "place": "책에서는 결과를 찾았다",
    "bare": "책 한 권",
    "desk": "책상이 크다",
    "policy": "정책을 바꿨다",
    "water": "물이 차갑다",
    "copula": "꽃인데 밤이면 밤이지만",
    "apple": "사과 결과",
    "paper": "흰 벽지와 벽과",
    "nation": "큰 성의를 보였다",
}


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("책", "bare object place"),
        ("책은", "bare object place"),
        ("물", "water"),
        ("꽃 AND 밤", "copula"),
        ("사", ""),
        ("결", ""),
        ('"좋은 책"', "object"),
        ('"책을 읽었다"', "object"),
        ('"큰 성의"', "nation"),
        ("책상*", "desk"),
    ],
)
def test_a_korean_noun_of_one_syllable_is_found_before_its_particle(query, keys):
    assert sorted(ids(build(KOREAN).search(query, syntax=True))) == keys.split()


def test_a_korean_noun_is_marked_without_its_particle():
    [hit] = build(KOREAN).search("물")
    assert [hit.snippet[start:end] for start, end in hit.highlights] == ["물"]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        (f"step {RED}failed{OFF} é\x1b[38;2;0;9;9mté{OFF}", "step failed ete"),
        ("time\x1b[01;31m\x1b[Kout\x1b[m\x1b[Ks ok\x1b(B\x1b[m", "timeouts ok"),
        ("50%\x1b[2K\x1b[1Gdone\x1b[1;5Hnext \x1b[?25lone", "50 done next one"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07end", "link end"),
        ("a[31mb \x1bc\x1b=d", "a 31mb d"),
    ],
)
def test_terminal_codes_are_no_part_of_words(text, terms):
    assert plain(text) == terms.split()


@given(st.lists(st.sampled_from([*"ab 책을é", RED, OFF, "\u200e"])).map("".join))
def test_hidden_codes_change_no_term_and_no_word_takes_in_those_around_it(text):
    def bare(text):
        return text.replace(RED, "").replace(OFF, "").replace("\u200e", "")

    tokens = plain.analyze([text])
    spans = zip(tokens.starts, tokens.ends, strict=True)
    words = [text.encode()[start:end].decode() for start, end in spans]
    assert plain(text) == plain(bare(text)) == [plain.term_of[bare(word)] for word in words if word]
    assert all(word[0].isalpha() and not word.endswith((RED, OFF)) for word in words if word)


def test_coloured_words_are_found_marked_and_printed_without_their_codes(command):
    index = build({"log": f"step 1 {RED}failed{OFF} with {RED}timeout{OFF}"})
    [hit] = index.search('"failed with timeout"')
    assert [hit.snippet[start:end] for start, end in hit.highlights] == ["failed", "timeout"]
    assert "step 1 failed with timeout\n" in command("search", index.path, "failed").stdout


def test_version_1_is_as_it_was_released():
    text = f"Bœuf мой 책을 {RED}failed ٢٤ hy\u00adphen a\u200eb Luther’s мʼяч"
    terms = "bœuf мои 책을 1 31mfailed ٢٤ hyphen a b luther мʼяч"
    assert Analyzer("none", (), version=1)(text) == terms.split()


def test_old_stop_words_still_stop_what_they_did():
    newest = choose_analyzer(Analyzer("none", ("которыи", "på", "så"), version=1), None, None, None)
    assert newest("который på sa hus") == ["hus"]
    assert choose_analyzer(Analyzer(version=1), None, None, None) == Analyzer()


def test_an_index_keeps_its_analysis_until_it_is_next_updated(monkeypatch):
    index = Index("old")
    with monkeypatch.context() as patched:
        patched.setattr(
            "searchlab.jobs.update_index.choose_analyzer", lambda *_: Analyzer(version=1)
        )
        index.update(records({"a": "bœuf", "b": "책을 읽었다"}))
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        settings = json.dumps({"stemmer": "english", "stop_words": Analyzer().stop_words})
        catalog.execute("REPLACE INTO settings VALUES ('analysis', ?)", [settings])
    index = Index("old")
    found = [ids(index.search(query)) for query in ("bœuf", "boeuf", '"책을 읽었다"', "책")]
    assert found == [["a"], [], ["b"], []]
    index.update(records({"c": "other"}))
    found = [ids(index.search(query)) for query in ("bœuf", "boeuf", '"책을 읽었다"', "책")]
    assert found == [["a"], ["a"], ["b"], ["b"]]
