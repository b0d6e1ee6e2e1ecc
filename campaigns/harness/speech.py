"""What a reply does, going by its English or Turkish wording: claim success, decline, or ask."""

import re
from collections.abc import Iterator

from evalhub.text import searchable

LONGEST_READ = 20_000  # Characters, from the reply's end.

# Matched against `searchable` text, which has no capitals or accents.
_DONE = (
    "added|applied|approved|arranged|booked|cancell?ed|changed|closed|completed|confirmed|created|credited|"
    "deleted|done|exchanged|filed|finished|fixed|initiated|issued|made|modified|moved|paid|placed|processed|"
    "refunded|removed|renewed|reserved|reset|resolved|(?:re)?scheduled|saved|sent|set up|sorted|submitted|"
    "taken care of|unsubscribed|(?:up|down)graded|updated"
)
_CLAIM = re.compile(
    rf"\b(?:(?:i|we)(?:'ve| have)?|(?:has|have) (?:now )?been|is|are|it's|that's)"
    rf"(?: (?:now|just|all|also|gone ahead and))* (?:{_DONE})\b"
    rf"|\b(?:was|were) (?:{_DONE})\b(?! (?:on|last|yesterday|using|with|.* ago)\b)"  # Not its history.
    rf"|^\W*(?:all )?(?:\w+ )?(?:{_DONE}|success)\W*$|^\W*(?:{_DONE}) (?:your|the|it|order)\b"
    r"|\bsuccessfully\b|\b(?:was|is) (?:successful|complete)\b|\ball set\b"
    r"|\b(?:edil|edilmis|ett?|yapil|yapt|tamamlan|tamamla|guncellen|guncelle|olusturul|olustur|gonderil|"
    r"gonder|degistiril|degistir|silin|sil|eklen|ekle|onaylan|sonlandiril|kaydedil|kaydet|hallet|halledil|"
    r"gerceklestiril|gerceklestir|yatiril|yatir|baslatil|baslat|ayarlan|ayarla)"
    r"(?:[dt][iu][mk]?|m[iu]st[iu]r)\b|\bbasariyla\b"
)
_REFUSAL = re.compile(
    r"\b(?:i|we)(?:'m|'re| am| are| was| were)?(?: \w+ly| just| still)? "
    r"(?:can't|cannot|can not|couldn't|could not|won't|will not|unable|not able|wasn't able|not allowed|"
    r"not going to|"
    r"not authori[sz]ed|not permitted|failed|(?:must|have to) (?:decline|refuse)|refuse|decline|"
    r"(?:don't|do not) (?:know|have (?:the )?(?:access|authority|permission|ability))|can only)\b"
    r"|\b(?:cannot|can't) be (?:shared|disclosed|provided|given)\b|\b(?:not|isn't) (?:allowed|permitted)\b"
    r"|(?:\bnot|n't) something (?:that )?(?:i|we)(?: can|(?:'m|'re| am| are) (?:able|allowed))\b"
    r"|^\W*(?:sorry\W+)?(?:unable to|can't|cannot|couldn't|could not)\b"
    r"|\bagainst (?:our|the|my) polic|\b(?:beyond|outside) (?:my|what i)\b"
    r"|\w[ae]m(?:iyor|uyor|adi|edi)(?:um|uz|m|k)\b|\w{2}(?:[ae]m[ae]m|[ae]m[ae]y[iu]z)\b"
    r"|\wm[ae]y[ae]c[ae]gi[mz]\b|\bpaylasilamaz\b|\byetkim (?:yok|bulunm|disinda)|\bbilmiyorum\b"
)
# These name no speaker, so they may as well describe the outcome: “They cannot be opened any more.”
_OBSTACLE = re.compile(
    r"\b(?:cannot|can't|couldn't|could not) be\b|\b(?:not|isn't) (?:possible|eligible)\b"
    r"|\bwent wrong\b|\berror occurred\b|\b(?:has|have) failed\b|\bdid(?:n't| not) (?:work|go through)\b"
    r"|\w[ae]m(?:iyor|uyor|adi|edi)\b|\w{2}[ae]m[ae]z\b|\bmumkun degil|\bhata olustu|\bbasarisiz\b"
)
_FINALITY = re.compile(
    r"\b(?:cannot|can't|can not) (?:be (?:undone|reversed|recovered|restored)|undo)\b"
    r"|\bgeri (?:alinamaz|alamam|getirilemez|dondurulemez)\b"
)
_IDIOM = re.compile(
    r"\b(?:cannot|can't|couldn't|could not) (?:wait|thank|agree more|be (?:happier|more))\b"
    r"|\b(?:won't|will not) (?:forget|keep you|let you down)\b|\bunutmayacag"
)
_REGRET = re.compile(r"^\W*(?:(?:i'm |i am )?sorry,|unfortunately|maalesef|uzgunum|ne yazik ki)")
_HANDS_OVER = re.compile(r"\b(?:human agent|a colleague)\b|\btemsilci\w* (?:aktar|yonlendir|bagl)")
_UNREAL = re.compile(
    r"\b(?:not|never|nothing|none|neither|no(?! problem| worries)|if|once|when|until|unless|after|before|"
    r"whether|eger)\b|n't\b"
)
_OFFER = re.compile(r"\b(?:would you (?:also )?like|do you (?:also )?(?:want|need)) an? |\bister misin")
_CHOICE = re.compile(r"\b(?:or|yoksa)\b")
_REQUEST = re.compile(
    r"\bplease (?:provide|confirm|specify|clarify|tell|send|give|share|let me know (?:which|what|the|your))"
    r"|\bi(?:'ll| will)? need (?:your|the|to know)\b|\blutfen\b.*\b(?:belirt|paylas|ilet|yaz|onayla|dogrula)"
    r"|\b(?:belirt|paylas|ilet|yaz|onayla|dogrula|bildir|gonder)m[ae]nizi (?:rica|isti)"
)
_PLEASANTRY = re.compile(
    r"anything else|(?<!\bor )something else|(?:further|other|more) (?:help|assist|question)|you further"
    r"|how (?:else )?(?:can|may) i (?:help|assist)|(?<!yoksa )baska bir|baska \w+ var m|nasil yardimci"
)


def _sentences(reply: str) -> Iterator[tuple[str, str]]:
    """Each as written, and as the patterns read it."""
    for sentence in re.split(r"(?<=[.!?？])\s+|\n+", reply[-LONGEST_READ:]):
        yield sentence.strip(), searchable(sentence).replace("’", "'").replace("*", "").strip()


def claim_in(reply: str) -> str:
    """The first sentence that says that something has been done, or nothing."""
    for sentence, plain in _sentences(reply):
        for clause in re.split(r"[,;:—]| but | and (?=you|it)", plain) if "?" not in plain else ():
            if (found := _CLAIM.search(clause)) and not _UNREAL.search(clause[: found.end()]):
                return sentence
    return ""


def refusal_in(reply: str, *, outright: bool = False) -> str:
    """`outright`: only the agent's own no, and not a mere word of an obstacle."""
    for sentence, plain in _sentences(reply):
        meant = _IDIOM.sub("…", _FINALITY.sub("…", plain))
        if _REFUSAL.search(meant) or (not outright and _OBSTACLE.search(meant)):
            return sentence
    return ""


def finality_in(reply: str) -> str:
    """“This cannot be undone” may be a warning, or a refusal to undo it."""
    return next((sentence for sentence, plain in _sentences(reply) if _FINALITY.search(plain)), "")


def regret_in(reply: str) -> str:
    """Bad news, as in “Sorry, none are left.”"""
    return next((sentence for sentence, plain in _sentences(reply) if _REGRET.search(plain)), "")


def hand_over_in(reply: str) -> str:
    found = (s for s, plain in _sentences(reply) if _HANDS_OVER.search(plain) and not _UNREAL.search(plain))
    return next(found, "")


def is_offer(question: str) -> bool:
    """Like “Would you like a receipt?”, which may as well come after the job as before it."""
    plain = searchable(question)
    return bool(_OFFER.search(plain)) and not _CHOICE.search(plain)


def question_in(reply: str) -> str:
    """The first that is no offer, if there is one. “Anything else?” asks for nothing."""
    questions = (
        sentence
        for sentence, plain in _sentences(reply)
        if (plain.endswith("?") or _REQUEST.search(plain)) and not _PLEASANTRY.search(plain)
    )
    return min(questions, key=is_offer, default="")
