"""One spelling for each class."""

import re

BENIGN = "BENIGN"
STUDY_CLASSES = (
    BENIGN,
    "DoS Hulk",
    "PortScan",
    "DDoS",
    "DoS GoldenEye",
    "FTP-Patator",
    "SSH-Patator",
    "DoS slowloris",
    "DoS Slowhttptest",
    "Bot",
    "Web Attack Brute Force",
    "Web Attack XSS",
)
_OTHER_CICIDS2017_CLASSES = ("Infiltration", "Web Attack Sql Injection", "Heartbleed")
_PLACEHOLDERS = {"", "nolabel", "needmanuallabel", "cic", "nan"}

_NSL_KDD_GROUPS = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd httptunnel imap multihop named phf sendmail snmpgetattack "
    "snmpguess spy warezclient warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow loadmodule perl ps rootkit sqlattack xterm",
}


def label_key(label: str) -> str:
    """What two spellings of one class share."""
    # The web attacks' dash survives in published copies as several kinds of mojibake.
    text = re.sub(r"^\s*web attack[^a-z]+", "web attack ", label.lower())
    return re.sub(r"[\s_\-\u2010-\u2015]+", "", text)


_SPELLINGS = {
    "cicflowmeter": {
        **{label_key(name): name for name in STUDY_CLASSES + _OTHER_CICIDS2017_CLASSES},
        "botnet": "Bot",
    },
    "nsl-kdd": {
        label_key(attack): group
        for group, attacks in _NSL_KDD_GROUPS.items()
        for attack in attacks.split()
    },
    "unsw-nb15": {"backdoors": "Backdoor"},
}


def clean_label(label: str, kind: str, benign: str) -> str | None:
    """The class that a label cell names, or None for a placeholder."""
    key = label_key(label)
    if key in _PLACEHOLDERS:
        return None
    # The authors of the corrected CICIDS2017 count attacks that carried no payload as benign.
    if key == label_key(benign) or (kind == "cicflowmeter" and key.endswith("attempted")):
        return benign
    return _SPELLINGS.get(kind, {}).get(key, " ".join(label.split()))
