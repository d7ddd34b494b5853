"""Verdicts, cautions and statements about a model's results."""

from needlepoint.messages.code import MessageCode


class VerdictMessage(MessageCode):
    """The title, reasons and advice of a fitness-for-use verdict."""

    FIT_FOR_RULE_OUT_AND_RULE_IN = "Fit to help with ruling out and ruling in"
    FIT_FOR_RULE_OUT_ONLY = "Fit to help with ruling out, but not with ruling in"
    FIT_FOR_RULE_IN_ONLY = "Fit to help with ruling in, but not with ruling out"
    UNFIT_FOR_RULE_OUT_OR_RULE_IN = "Not yet fit for ruling out or ruling in"
    UNFIT_AT_CHANCE_LEVEL = "Not fit for use: no better than chance"
    UNFIT_AFTER_FAILED_VALIDATION = "Not fit for cases like those of its latest validation"
    VERDICT_WITHOUT_HEALTHY_CLASS = "Names the likeliest class; with no healthy class, it rules nothing out or in"

    HELD_OUT_AUC_AT_CHANCE_LEVEL = "On cases that it had not seen, its AUC was {auc_text}, where 0.5 is a coin's."
    RULE_OUT_NO_LOW_CASES = "Ruling out: it called no case low."
    RULE_OUT_CUTOFF_IS_ZERO = "Ruling out: its low cut-off is 0%, so it calls no case low."
    RULE_OUT_COUNTS = (
        "Ruling out: {disease_count:,} of {disease_total:,} {disease_cases} and "
        "{healthy_count:,} of {healthy_total:,} {healthy_cases} were called low."
    )
    RULE_OUT_MISS_RATE_TOO_HIGH = "It could be missing up to {max_miss_rate:.0%} of {disease_cases}."
    RULE_OUT_EVIDENCE_INSUFFICIENT = "That is too little to show that a low result lowers the risk enough."
    RULE_IN_NO_HIGH_CASES = "Ruling in: no case reached the high cut-off."
    RULE_IN_COUNTS = (
        "Ruling in: {disease_count:,} of {disease_total:,} {disease_cases} and "
        "{healthy_count:,} of {healthy_total:,} {healthy_cases} were called high."
    )
    RULE_IN_PPV_TOO_LOW = "As few as {min_ppv_text} of high results could be {disease_name}."
    RULE_IN_EVIDENCE_INSUFFICIENT = "That is too little to show that a high result raises the risk enough."
    BAND_YIELD_TOO_LOW = "That is too few to be of use."

    VERDICT_ADVICE = "What would help most: {advice}"
    ADVISE_EXTERNAL_VALIDATION = "A validation on later cases, or on another laboratory's."
    ADVISE_RECORDING_DIAGNOSES = "Recording each final diagnosis, so that any drift will show."
    ADVISE_LOWER_LOW_CUTOFF = "A lower low cut-off, such as the default."
    ADVISE_HIGHER_HIGH_CUTOFF = "A higher high cut-off, such as the default."
    ADVISE_MORE_CASES_FOR_USE = (
        "More cases. At these rates, about {case_count:,.0f} in all would show that it can rule {direction}."
    )
    ADVISE_BETTER_FIELDS = (
        "Measurements that tell the classes apart better. "
        "At these rates, {growth_factor:.0f} times the cases would not do."
    )
    ADVISE_BETTER_FIELDS_OR_MORE_CASES = "Measurements that tell the classes apart better, or many more cases."
    ADVISE_RECALIBRATION = "Recalibrating it on those cases."
    ADVISE_MORE_CASES_FOR_RECALIBRATION = "More cases like those, to recalibrate it on."
    ADVISE_RETRAINING = "Training again, with cases like those."
    ADVISE_MORE_CASES_OR_FEWER_PREDICTORS = (
        "More cases. A stable model takes about {min_case_count:,}, and there are {case_count:,}. "
        "Or train on at most {max_predictor_count:count predictor}, chosen beforehand."
    )
    ADVISE_MORE_CASES_FOR_STABILITY = (
        "More cases. A stable model takes about {min_case_count:,}, and there are {case_count:,}. "
        "Fewer predictors would not make up for that."
    )


class CautionMessage(MessageCode):
    """Cautions that accompany a model wherever it is used."""

    NOT_A_MEDICAL_DEVICE = (
        "Needlepoint is decision support, not a cleared medical device. It does not replace clinical judgement, and a "
        "low risk does not rule out disease."
    )
    EXAMPLE_MODEL_NOT_VALIDATED = "Example model: not validated for your laboratory. Do not use it for patient care."
    IMPORTED_MODEL_NOT_VALIDATED = (
        "Imported model: it has not been checked in this laboratory. Validate it on your own cases first."
    )
    RECALIBRATED_ON_SHIFTED_CASES = (
        "Recalibrated on cases that had shifted from its training data. "
        "If they were measured in another way, train anew."
    )
    MODEL_LACKS_WHOLE_CASE_CHECKS = (
        "This model is from Needlepoint 0.1, and can call a case low that is unlike its training cases as a whole. "
        "Retraining adds the checks against that."
    )
    TRAINED_ON_CONFIRMED_CASES_ONLY = (
        "Trained on confirmed cases only. Low cases are seldom confirmed, so its figures may flatter it."
    )
    MODEL_AT_CHANCE_LEVEL = (
        "This model is no better than chance on cases that it had not seen. Do not use it for patients."
    )
    MODEL_MISS_RATE_UNCERTAIN = (
        "Validated on {case_count:,} {disease_cases}: it may call up to {max_miss_rate:.0%} of them low."
    )
    LATEST_VALIDATION_FAILED = "Its latest validation, on {source}, found that {reason}."
    VALIDATION_FAILURE_INHERITED = (
        "That was another version or copy of the model, and it stands until this one passes a validation."
    )
    SINGLE_FIELD_CHECKS_ONLY = (
        "Values are checked one at a time: training had too few {healthy_cases} or varied "
        "measurements to judge whether a case is typical as a whole."
    )
    SHORT_FORM_WEAKENS_CHECKS = (
        "The fewer the fields, the less often a slip or a wrong unit is caught, and that can make a cancer low."
    )

    # Values of the `reason` placeholder of LATEST_VALIDATION_FAILED.
    FAILURE_WORSE_THAN_CHANCE = "it was wrong more often than chance"
    FAILURE_AT_CHANCE_LEVEL = "it was no better than chance"
    FAILURE_MISCALIBRATED = "its risks did not match what happened"
    FAILURE_SENSITIVITY_FELL = "its sensitivity had fallen"
    FAILURE_ACCURACY_FELL = "its accuracy had fallen"


class ResultMessage(MessageCode):
    """Statements about a model's cross-validation, training data and later validations."""

    BAND_COUNTS_SUMMARY = (
        "Of {case_count:,} {case_noun}, the model called {high_count:,} high, "
        "{indeterminate_count:,} indeterminate and {low_count:,} low."
    )
    BAND_COUNTS_SUMMARY_WITH_NO_RESULT = (
        "Of {case_count:,} {case_noun}, the model called {high_count:,} high, "
        "{indeterminate_count:,} indeterminate and {low_count:,} low; {no_result_count:,} got no result."
    )
    ACCURACY_SUMMARY = "Of {case_count:,} cases, the model named the right class in {correct_count:,}: {accuracy_text}."
    BAND_HAS_NO_VALIDATION_CASES = "No validation case fell in this band, so it has no record."
    BAND_OUTCOME_SUMMARY = "Of {case_count:count validation case} in this band, {outcome_text}."
    CATEGORY_FIELDS_DROPPED = "Dropped with its labels, as it added nothing: {field_names:quoted_list}."
    DROPPED_FIELDS_NOT_TABULATED = (
        "Not shown, as training found no link to the outcome and kept no labels: {field_titles:quoted_list 20}."
    )
    ODDS_RATIO_UNDEFINED_NOTE = (
        "A dash marks a term that does not vary, that the others determine, or that these cases cannot bound."
    )
    ODDS_RATIO_FIRTH_NOTE = (
        "† Some cases are separated by outcome, so this is Firth's estimate with its profile interval."
    )

    SOURCE_TABLE_ROW_COUNT = "{file_name} had {row_count:,} rows."
    ROWS_RESERVED_FOR_VALIDATION = "{row_count:,} were held back as later cases, to validate on."
    ROWS_EXCLUDED_FROM_TRAINING = "{row_count:,} were left out, {reasons} or by choice."

    # Items of the `reasons` placeholder of ROWS_EXCLUDED_FROM_TRAINING.
    EXCLUDED_WITHOUT_OUTCOME = "as having no outcome"
    EXCLUDED_AS_INADEQUATE = "as inadequate aspirates"
    EXCLUDED_AS_LATER_CASES = "as later cases"
    EXCLUDED_AS_LATER_CASES_OF_TRAINING_PATIENTS = "as later cases of earlier patients"
    EXCLUDED_AS_TRAINING_OVERLAP = "as cases or patients that the model had learned from"

    SAMPLE_SIZE_OF_RECALIBRATION = (
        "The methods learned from {training_case_count:,} cases, and were recalibrated on {case_count:,} others."
    )
    SAMPLE_SIZE_MINIMUM_UNDEFINED = (
        "All {case_count:,} cases were used. The model explains next to nothing, so no minimum can be worked out."
    )
    SAMPLE_SIZE_MINIMUM = (
        "All {case_count:,} cases were used. For {parameter_count:,} candidate parameters and the model's "
        "cross-validated Nagelkerke R² of {r_squared:.2f}, Riley's criteria ask for at least {min_case_count:,}."
    )
    SAMPLE_SIZE_MINIMUM_MET = "That minimum is met; SVMs and networks may need more."
    SAMPLE_SIZE_MINIMUM_NOT_MET = (
        "That minimum is not met, so expect unstable estimates; SVMs and networks may need more."
    )

    SHORT_FORM_FULL_MODEL_AT_CHANCE_LEVEL = "The full model is no better than chance, so no shorter form is suggested."
    SHORT_FORM_NOT_FOUND = "No shorter form came within noise of {reference_name}."
    SHORT_FORM_SUGGESTED = (
        "The shortest form within noise has {field_count:count field}: AUC {auc:.3f}, beside "
        "{reference_auc:.3f} for {reference_name}."
    )

    OBSERVED_AND_EXPECTED_COUNTS = (
        "Among {case_count:,} cases, the model expected {expected_text} {disease_cases}, and there "
        "{verb} {observed_count:,}."
    )
    RECALIBRATION_LINEAGE = "Recalibrated from {source} on {case_count:,} cases of {file_name}: {coefficients}."
    VALIDATION_METRICS_INHERITED = "These figures are those of another version or copy of the model."
    RISKS_MISCALIBRATED = "For these cases the model's risks are {faults}."
    ONLY_INTERCEPT_SHOWS_MISCALIBRATION = "Observed / expected alone is too uncertain to show it."
    RECALIBRATION_WOULD_SHARPEN_RISKS = "Recalibrating would sharpen them."
    RECALIBRATE_BEFORE_USE = "Recalibrate or retrain before using it."

    # Items of the `faults` placeholder of RISKS_MISCALIBRATED.
    CALIBRATION_RATIO_FAULT = "too {direction} ({observed_count:,} observed, {expected_text} expected)"
    CALIBRATION_INTERCEPT_FAULT = "too {direction} by the calibration intercept, {intercept_text}"
    CALIBRATION_SLOPE_FAULT = "too {direction} (slope {slope:.2f})"
