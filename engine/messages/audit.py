"""Messages about the cytology audit and about a model's performance on the register's cases."""

from needlepoint.messages.code import MessageCode


class AuditMessage(MessageCode):
    """Messages about the audit of cytology categories against final diagnoses."""

    AUDIT_SUMMARY = (
        "{aspirate_count:count aspirate}: {cancer_count:count cancer} and {benign_count:count benign lesion} "
        "confirmed, {unconfirmed_count:,} unconfirmed."
    )
    AUDIT_UNCONFIRMED_CASES = (
        "No final diagnosis yet for {case_count:count case}. They are not taken as benign. Cancers among them are not "
        "counted, so sensitivity may be lower than it shows."
    )
    AUDIT_UNCLASSIFIED_CASES = (
        "Confirmed as neither benign nor malignant, and so only among all aspirates: {case_count:count case}."
    )
    AUDIT_CATEGORY_MISSING = "Left out for having no category: {case_count:count case}."
    AUDIT_CATEGORY_UNKNOWN = (
        "Left out for a category that is not understood: {case_count:count case} ({categories:quoted_list})."
    )
    AUDIT_UNDATED_CASES = "Left out of every period for having no date: {case_count:count case}."
    AUDIT_INCLUDES_EXAMPLE_CASES = (
        "These figures include {case_count:count case} saved with an example model. Withdraw any that are not real."
    )
    AUDIT_CANCER_CLASSES = "Counted as cancer: {class_names:quoted_list 12}."
    AUDIT_STANDARD_MINIMUM = "At least {percent:g}%"
    AUDIT_STANDARD_MAXIMUM = "At most {percent:g}%"
    AUDIT_STANDARD_MET = "{standard}: met"
    AUDIT_STANDARD_NOT_MET = "{standard}: not met"
    AUDIT_MALIGNANCY_RISK_NOTE = (
        "The risk of malignancy lies between the two estimates, since doubtful cases are confirmed more often."
    )


class MonitoringMessage(MessageCode):
    """Messages about a model's observed performance, input drift, and comparison with a retrained model."""

    MONITORING_SUMMARY = "{confirmed_count:,} of {case_count:count case} {verb} a final diagnosis."
    MONITORING_LOW_BAND_SUMMARY = "Of {confirmed_count:count confirmed low case}, {disease_count:,} proved {disease}."
    MONITORING_TRAINING_CASES_EXCLUDED = "Left out, because the model learned from them: {case_count:count case}."
    MONITORING_WITHDRAWN_FALSE_NEGATIVES = (
        "Left out as withdrawn: {case_count:count case} called low that proved {disease}."
    )
    MONITORING_VERIFICATION_BIAS = (
        "Low cases are seldom biopsied, so disease that was missed is seldom found, and sensitivity looks better than "
        "it is: a true 93% can show as 99%."
    )
    MONITORING_SENSITIVITY_WITHHELD = (
        "Sensitivity is withheld until half of the low cases are confirmed; so far {confirmed_fraction} are."
    )
    MONITORING_LOW_BAND_PARTLY_CONFIRMED = "Only {confirmed_fraction} low cases are confirmed."
    MONITORING_BIAS_CORRECTED_RATES = (
        "If the unconfirmed cases are like the confirmed ones in their band, sensitivity is {sensitivity} and "
        "specificity {specificity}."
    )
    MONITORING_CUTOFF_NOTE = "Sensitivity and specificity are at the low cut-off. A false positive was called high."
    MONITORING_CONFIRMATION_NOTE = (
        "The figures are fair only if every band is confirmed about as often, whether by histology or follow-up."
    )

    DRIFT_DETECTED = (
        "The latest cases have drifted from the training data: {shifted_fields:list 2}. If the camera, software, units "
        "or kind of patient has changed, this model's validated figures no longer hold."
    )
    DRIFT_CHART_NOTE = (
        "The field that has moved most, over {window_size} cases at a time, {date_range}. It is now "
        "{field_label:quoted}."
    )
    DRIFT_FLAGGED_SINCE = "Flagged since {date}."

    NEW_MODEL_CLASSES_DIFFER = "The new model has other classes than {model_title}."
    NEW_MODEL_TOO_FEW_UNSEEN_CASES = "It takes {min_case_count} of each class among {cases_description}."
    NEW_MODEL_LESS_ACCURATE = "The new model's risks are less accurate on {cases_description}."
    NEW_MODEL_MORE_FALSE_NEGATIVES = (
        "The new model's risks are more accurate on {cases_description}, but it calls more {disease_cases} low."
    )
    NEW_MODEL_MORE_ACCURATE = "Its risks are more accurate on {cases_description}, by more than chance would explain."
    NEW_MODEL_EQUIVALENT = "The two do equally well on {cases_description}."
    NEW_MODEL_DIFFERENCE_INCONCLUSIVE = "On {cases_description}, the difference between the two is within chance."
