"""Multilingual term lists for recognizing column names and outcome labels."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(maxsize=65_536)
def normalize_words(text: str) -> str:
    """Return `text` as lower-case, unaccented, space-separated words: "PatientID_nº" gives "patient id no"."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:200])
    if not text.isascii():
        unaccented = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
        text = unicodedata.normalize("NFC", unaccented)
    return " ".join(re.findall(r"[^\W_]+|#", text.casefold()))


class TermMatcher:
    """A matcher for a space-separated list of regular expression `terms`, plus those of `included_matchers`.

    In a term, `*` matches any word ending and `_` matches an optional space.
    """

    def __init__(self, terms: str, *included_matchers: "TermMatcher") -> None:
        unaccented = "".join(char for char in unicodedata.normalize("NFKD", terms) if not unicodedata.combining(char))
        alternatives = (
            "|".join(unicodedata.normalize("NFC", unaccented).split()).replace("*", r"\w*").replace("_", " ?")
        )
        self.pattern_text: str = "|".join([alternatives, *(matcher.pattern_text for matcher in included_matchers)])
        self._pattern = re.compile(rf"(?<!\S)(?:{self.pattern_text})(?!\S)")

    def matches_any_word(self, text: str) -> bool:
        """Return whether a term matches one or more consecutive whole words of `text`."""
        return self._pattern.search(normalize_words(text)) is not None

    def matches_fully(self, text: str) -> bool:
        """Return whether a term matches the whole of `text`."""
        return self._pattern.fullmatch(normalize_words(text)) is not None


_NUMBER_PATTERN = "(id|no|nr|num|number|numero|nummer|code|codigo|ref|key|#)"
_PERSON_PATTERN = (
    "(patient(en|e|in)?|pacient(e|ka|a)?|paziente|pacjent(ka)?|subject|participant|person|donor|woman|proband(in)?"
    "|hasta|пациент(а|ка)?)"
)
_CASE_PATTERN = (
    "(case|sample|specimen|slide|lab|record|study|serial|biopsy|fna|fnac|cytology|histology|image|file|row|visit|exam"
    "|report|fall|proben?|caso|muestra|amostra|cas|dossier|chart|reg|registration|s|sl|sr|lfd)"
)
PATIENT_NAMES = TermMatcher(
    rf"({_PERSON_PATTERN}|pat|pt)_{_NUMBER_PATTERN} {_NUMBER_PATTERN}_(de_|del_|do_)?{_PERSON_PATTERN} "
    rf"^{_PERSON_PATTERN}$ mrn pid nhs ssn "
    rf"urn ur_{_NUMBER_PATTERN} "
    rf"nhc uhid dni cpf pesel (hosp(ital)?|medical_record|insurance)_{_NUMBER_PATTERN} 患者(id|编号|番号) 住院号 病历号"
)
ID_NAMES = TermMatcher(
    rf"id identifi(er|ant|cador|cation) accession* uuid guid barcode {_CASE_PATTERN}_{_NUMBER_PATTERN} "
    rf"sample_code_number ^{_NUMBER_PATTERN}$ "
    r"^(case|sample|specimen|slide|record|serial|image|file_(name)?|registro|caso|muestra|fall|probe|protocol*)$ "
    "^номер 编号 番号 번호 kennung"
)
MEASUREMENT_NAMES = TermMatcher(
    "(no|nr|num|number|#)_of counts? cells? nuclei platelets? plt wbc age size weight area diameter volume grade score "
    "days years mm cm [uμm]m2? px pixels? passes"
)
METADATA_NAMES = TermMatcher(r"^(index|idx|row|row_names?|obs|level_0|unnamed(_\d+)*|batch|lot)$ ^redcap complete$")
PERSON_NAMES = TermMatcher(
    "names? surname (first|last|fore|full|patient(_s)?|vor|nach|patienten)_name initials nom prenom nombre apellidos? "
    "nome cognome sobrenome naam nazwisko imie soyad* фио имя фамилия 姓名 氏名 이름"
)
STAFF_NAMES = TermMatcher(r"^(\w+ologist|(ref_)?(dr|doctor)|physician|surgeon|operator|aspirator|consultant)$ \w+ed_by")
CONTACT_NAMES = TermMatcher(
    "(tele)?phone telefon* tel mobile_(no|number) e_mail address adresse post(al)?_code zip(_code)?"
)
NOTE_NAMES = TermMatcher(
    "notes? comments? remarks? description bemerkung* kommentar* comentario* commentaire* observacion*"
)
DATE_NAMES = TermMatcher(
    "dates? dob born birthday birthdate timestamp [a-z]{0,20}datum fecha data дата tarih year 日期 日付"
)
HISTORY_NAMES = TermMatcher("previous prior past family history pre_op*")
AFTER_DIAGNOSIS_NAMES = TermMatcher(
    r"treat* \w*therap* chemo \w+ectomy surgery surgical operat(ion|ed) resection dissection excision management "
    "post_op* adjuvant follow_up futime ^time$ surviv* recurr* relapse* death died complications? length_of_stay "
    "(os|dfs|pfs|rfs)_(time|days|months)"
)
OUTCOME_NAMES = TermMatcher(
    "diagnos* diagnoz* dx outcome ^(true_)?(class|classe|clase|klasse|classif*|clasif*|target|label)$ ground_truth "
    "gold_standard ^(is_)?(cancer|malignan*)$ dignitat rozpoznanie диагноз 诊断 診断 진단"
)
REFERENCE_NAMES = TermMatcher(
    "histo(log|path|pato)* histo hist_pat* hpe hpr istolog* гистолог* ^patholog(y|ie)(_results?|_report)?$ 病理* "
    "^final(_(diagnosis|dx|results?|report))?$ ^(core_|excision_|surgical_)?biops(y|ie|ia)(_results?|_diagnosis)?$"
)
CYTOLOGY_NAMES = TermMatcher(
    "[czs][yi]to [czs][yi]to(patho?)?(lo[gj]|pat|diagn)* цитолог* 细胞学 細胞診 fna[bc]? bacc? paaf yokohama bethesda"
)
OPINION_NAMES = TermMatcher(
    "clinical imaging radiolog* ultraso* usg mammogra* rads frozen impression predicted provisional referral",
    CYTOLOGY_NAMES,
)
PENDING_OUTCOME_TERMS = TermMatcher(
    "pending awaited awaiting* unknown unk tbd tbc not_known no_(histology|biopsy|result) lost_to_follow_up"
)
GENERIC_LEVEL_TERMS = TermMatcher(
    "[a-z] yes no true false none other unknown male female left right both bilateral mild moderate severe marked "
    "low medium intermediate high absent present positive negative normal abnormal small large few many scant "
    r"abundant regular irregular benign atypical suspicious malignant insufficient i{1,3} iv [a-z]?\d{1,2}([a-z]|_\d+)?"
)
YES_TERMS = TermMatcher("yes y true t 1 ja si sim oui tak evet да 是 有")
NO_TERMS = TermMatcher("no n false f 0 nein non nao nie hayır нет 否 无")

# A label must match in full. The user is asked about any other label, such as a tumour name.
_DISEASE_PATTERN = "(mali?gn(an(t|cy)|[eoa])?|malin|cancer(ous)?|carcinoma|disease|ckd)"
_DISEASE_TERMS = TermMatcher(
    f"{_DISEASE_PATTERN}(_(tumou?r|lesion))? bo(e)?sartig złosliw* злокачествен* "
    "恶性 悪性 惡性 악성 abnormal die dead died"
)
_HEALTHY_TERMS = TermMatcher(
    f"(benign[eoa]?|benin)(_(tumou?r|lesion))? (no|not|non|negative_for)_{_DISEASE_PATTERN} "
    "gutartig łagodn* доброкачествен* 良性 normal healthy controls? live alive"
)


def classify_disease_label(label: str, column_labels: Sequence[str] = ()) -> bool | None:
    """Return True if `label` is a term for disease, False if it is a term for health, and otherwise None.

    Abbreviations such as "M" and "B" count only if `column_labels` has both meanings and is mostly recognized.
    """
    is_disease_by_abbreviation = {"m": True, "mal": True, "b": False, "ben": False}
    if "?" in label:
        return None
    if normalize_words(label) in is_disease_by_abbreviation:
        classifications = [
            is_disease_by_abbreviation.get(normalize_words(other_label), classify_disease_label(other_label))
            for other_label in column_labels
        ]
        return (
            is_disease_by_abbreviation[normalize_words(label)]
            if {True, False} <= set(classifications) and 2 * classifications.count(None) < len(classifications)
            else None
        )
    if _DISEASE_TERMS.matches_fully(label):
        return True
    return False if _HEALTHY_TERMS.matches_fully(label) else None
