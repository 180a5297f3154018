"""Small invented files, one for each format, and ways to look at what was read."""

from pathlib import Path

TEXT = """\
# Two short articles
== mill-01 train

Ngata sold the mill and said she would not retire.
  sold CT+
  said CT+
  retire UU; Ngata CT-

The clerk said the judge doubts the deal will close, and said so twice.
  said#1 CT+
  doubts UU; clerk CT+
  close UU; clerk UU; clerk > judge PR-
  said#2 CT+

== mill-02 test

Prices may take off, it is thought.
  take off UU; GEN PS+

ELLERY, March 4
"""

GATE = """\
<?xml version="1.0" encoding="UTF-8"?>
<GateDocument><TextWithNodes><Node id="0"/>Ana <Node id="4"/>left<Node id="8"/> &amp; wept.
She may <Node id="25"/>come back<Node id="34"/> to <Node id="38"/>sing<Node id="42"/>.
</TextWithNodes>
<AnnotationSet>
<Annotation Type="Committed Belief" StartNode="4" EndNode="8"/>
<Annotation Type="Non-Committed Belief Future" StartNode="25" EndNode="34"/>
<Annotation Type="Not Applicable" StartNode="38" EndNode="42"/>
</AnnotationSet>
<AnnotationSet><Annotation Type="paragraph" StartNode="0" EndNode="42"/></AnnotationSet>
</GateDocument>
"""

LDCCB_SOURCE = """\
<post author="kit" id="p1">
Dr. Ames left. He says taxes
will rise, and they may rise again.
</post>
"""
LDCCB = "<committed_belief_doc>{}</committed_belief_doc>".format(
    "".join(
        f'<annotation offset="{offset}"><annotation_text>{word}</annotation_text>'
        f"<belief_type>{label}</belief_type></annotation>\n"
        for word, offset, label in [
            ("left", LDCCB_SOURCE.index("left"), "CB"),
            ("rise", LDCCB_SOURCE.index("rise"), "ROB"),
            ("rise", LDCCB_SOURCE.rindex("rise"), "NCB"),
        ]
    )
)

MPQA = """\
{"sentences":["Ana","fears","heavy","rain"],"orl":[[1,1,1,1,"DSE"],[1,1,0,0,"AGENT"],\
[1,1,2,3,"TARGET"],[1,1,2,3,"TARGET"]]}
{"sentences":["Tolls","are","hated",",","Bo","sighs"],"orl":[[2,2,0,0,"TARGET"],[5,5,4,4,"AGENT"]]}
"""

UMR = """\
# :: snt1
Index: 1   2    3  4      5  6    7
Words: Ana says Bo doubts it fell down
# sentence level graph:
(s1s / say-01 :ARG0 (s1p / person :name (s1n / name :op1 "Ana"))
  :ARG1 (s1d / doubt-01 :ARG0 (s1p2 / person) :ARG1 (s1f / fall-01)))
# alignment:
s1p: 0-0
s1n: 1-1
s1s: 2-2
s1p2: 3-3
s1d: 4-4
s1f: 6-6, 7-7
# document level annotation:
(s1s0 / sentence :temporal ((s1s :before s1f))
  :modal ((root :modal author) (author :AFF s1s) (author :full-affirmative s1p)
  (s1p :full-affirmative s1d) (s1p :full-affirmative s1p2) (s1p2 :partial-negative s1f)))
# :: snt2
Words: It broke
# sentence level graph:
(s2b / break-01)
# alignment:
s2b: 2-2
# document level annotation:
(s2s0 / sentence :modal ((s1p :neutral-affirmative s2b)))
"""

MODAL_DEPENDENCY = """\
filename:<doc id=gazette_17:SNT_LIST
Ana says Bo doubts the mill closed .
It is thought to want to reopen .
EDGE_LIST
-3_-3_-3\tConceiver\t-1_-1_-1\tDepend-on
0_1_1\tEvent\t-3_-3_-3\tpos
0_6_6\tEvent\t0_2_2\tneg
0_0_0\tConceiver\t-3_-3_-3\tpos
0_2_2\tConceiver\t0_0_0\tpos
1_2_2\tEvent\t0_0_0\tpn
1_4_4\tEvent\t-5_-5_-5\tpp
1_6_6\tEvent\t1_4_4\tpn

filename:<doc id=gazette_18:SNT_LIST
Prices took off .
EDGE_LIST
0_1_2\tEvent\t-3_-3_-3\tpos
"""

MAVEN_FACT = """\
{"id":"d1","tokens":[["Ana","left","."],["She","may","Come","back"],["Yes"]],"events":[\
{"mention":[{"trigger_word":"come back","sent_id":1,"offset":[2,4],"factuality":"PS+"}]},\
{"mention":[{"trigger_word":"left","sent_id":0,"offset":[1,2],"factuality":"Uu"}]}]}
"""

BRAT_TEXT = "Ana says Bo doubts it fell.\nIt broke down.\n"
BRAT = """\
T1\tSource 0 3\tAna
T2\tSource 9 11\tBo
T3\tEvent 22 26\tfell
T4\tCT_plus 31 36;37 41\tbroke down
E1\tEvent:T3 Source:T2
A1\tFactuality E1 PR-
R1\tWithin Arg1:T2 Arg2:T1
"""

JIANT = (
    '{"text":"Ana left .","targets":[{"span1":[1,2],"span_text":"left","label":2.25}],"idx":0}\n'
)
CONLL = "0\tBo\t_\tNNP\t1\tnsubj\tBo\n1\tstayed\t-1.5\tVBD\t1\tROOT\tstay\n\n"


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def brief(record):
    """Each attitude as `source > source > target LABEL`, with the corpus's own label."""
    return [
        f"{' > '.join(m.text for m in (*a.source, a.target))} {a.raw_label or a.label}"
        for a in record.attitudes
    ]


def flat(splits):
    """The records of all splits, by id."""
    return {record.id: record for records in splits.values() for record in records}
