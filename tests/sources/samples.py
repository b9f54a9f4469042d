"""What stations send, for tests and as the fuzzer's seeds."""

RECORD = 'song_spot="{}" MediaBaseId="11" itunesTrackId="0" amgArtworkURL="" length="00:03:30"'
DALET = (
    '<?xml version="1.0" encoding="utf-8"?><RadioInfo><Table><DB_ALBUM_NAME>An Album'
    "</DB_ALBUM_NAME>{}</Table><AnimadorInfo><TITLE>A Show</TITLE></AnimadorInfo></RadioInfo>"
)
DALET_NAMES = (
    "<DB_DALET_ARTIST_NAME>ANN E BO</DB_DALET_ARTIST_NAME>"
    "<DB_DALET_TITLE_NAME>CANCAO</DB_DALET_TITLE_NAME>"
)
DALET_SONG = (
    "<DB_LEAD_ARTIST_NAME>Ann &amp; Bo</DB_LEAD_ARTIST_NAME>"
    "<DB_SONG_NAME>Canção &lt;3</DB_SONG_NAME>"
)
ADVERT = (None, 600)
TITLES = {  # each with its text, and any advert's seconds
    f'A Band - text="A Song" {RECORD.format("M")}': ("A Band - A Song", 0),
    f'A Band - text="The "Best" Song" {RECORD.format("F")}': ('A Band - The "Best" Song', 0),
    'title="A Song",artist="A Band",url="song_spot=\\"M\\" spotId=\\"-1\\""': (
        "A Band - A Song",
        0,
    ),
    f' - text="Spot Block End" {RECORD.format("T")}': (None, 0),
    f'A Shop - text="Spring Sale" {RECORD.format("T")}': ADVERT,
    'title="",artist="",url="song_spot=\\"T\\" adContext=\\"aGk=\\""': ADVERT,
    "ADWTAG_120000 - THIS STATION WILL CONTINUE AFTER THIS BREAK": ADVERT,
    "Live365 - Advertisement": ADVERT,
    "Live365 - 120 Second Ad Break": (None, 120),
    "2 minute commercial break": (None, 120),
    "A Band - 30 Second Ad Break": ("A Band - 30 Second Ad Break", 0),
    DALET.format(DALET_NAMES + DALET_SONG): ("Ann & Bo - Canção <3", 0),
    DALET.format(DALET_NAMES + "<DB_SONG_NAME> </DB_SONG_NAME>"): ("ANN E BO - CANCAO", 0),
    DALET.format(DALET_NAMES + DALET_SONG).partition("&lt;")[0]: ("Ann & Bo - CANCAO", 0),
    DALET.format("\n<DB_SONG_NAME><![CDATA[R & B]]></DB_SONG_NAME>\n"): ("R & B", 0),
    DALET.format(""): (None, 0),
    "The Adverts - Commercial Break": ("The Adverts - Commercial Break", 0),
    'A Band - E="mc2"': ('A Band - E="mc2"', 0),
}
ICY_BLOCKS = [
    *(f"StreamTitle='{title}';StreamUrl='';".encode() for title in TITLES),
    b"StreamTitle='';StreamUrl='';adw_ad='true';durationMilliseconds='20427';adId='1';",
    "StreamTitle='Чайф &#8217;';".encode("cp1251"),
]
MPD = """<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" {}>
<BaseURL>media/</BaseURL>
<Period start="PT0S"><AdaptationSet mimeType="video/mp4"><Representation id="v"/></AdaptationSet>
<AdaptationSet mimeType="audio/mp4"><Role value="main"/>{}<Representation id="a" bandwidth="96"/>
</AdaptationSet></Period></MPD>"""
LIVE = 'type="dynamic" availabilityStartTime="1970-01-01T00:01:00Z"'
BY_NUMBER = (
    '<SegmentTemplate timescale="10" duration="64" media="$RepresentationID$-$Number%03d$"/>'
)
BY_TIME = """<SegmentTemplate media="$Time$" initialization="$Bandwidth$"><SegmentTimeline>
<S t="2" d="2" r="-1"/><S t="6" d="3" r="1"/></SegmentTimeline></SegmentTemplate>"""
BY_LIST = """<SegmentList duration="2"><Initialization range="0-9"/><SegmentURL mediaRange="10-19"/>
<SegmentURL media="b"/></SegmentList>"""
MASTER = """#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Described",URI="other"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Main",DEFAULT=YES,URI="main"
#EXT-X-STREAM-INF:BANDWIDTH=900,RESOLUTION=640x360,AUDIO="a"
large
#EXT-X-STREAM-INF:BANDWIDTH=300,RESOLUTION=320x180,AUDIO="a"
small
"""
MEDIA = """#EXTM3U
#EXT-X-TARGETDURATION:6.0
#EXT-X-MEDIA-SEQUENCE:18446744073709551000
#EXT-X-PROGRAM-DATE-TIME:yesterday
#EXT-X-MAP:URI="init",BYTERANGE="9@1"
#EXT-X-KEY:METHOD=AES-128,URI="key",IV=0x01
#EXT-X-CUE-OUT:DURATION=30
#EXTINF:6,a title
#EXT-X-BYTERANGE:10@5
a
#EXT-X-CUE-IN
#EXTINF:6,
#EXT-X-BYTERANGE:20
a
#EXT-X-KEY:METHOD=NONE
#EXT-X-GAP
#EXTINF:5.5,
b
#EXT-X-ENDLIST
"""
PLAYLISTS = [
    MASTER,
    MEDIA,
    MPD.format(LIVE, BY_NUMBER),
    *(MPD.format('mediaPresentationDuration="PT1M"', parts) for parts in (BY_TIME, BY_LIST, "")),
    "[playlist]\nFile1=http://me:x@127.0.0.1:80/a?b\n",
    '<ASX><Entry><REF HREF="mms://127.0.0.1/a"/></Entry></ASX><location>b</location>',
]


def id3(artist, title, padding=b""):
    def size(data):
        return bytes(len(data) >> shift & 0x7F for shift in (21, 14, 7, 0))

    fields = {b"TPE1": b"\3" + artist.encode(), b"TIT2": b"\3" + title.encode()}
    body = b"".join(name + size(text) + b"\0\0" + text for name, text in fields.items()) + padding
    return b"ID3\4\0\0" + size(body) + body


def emsg(tag):
    body = b"emsg\1" + bytes(23) + b"https://aomedia.org/emsg/ID3\0\0" + tag
    return (4 + len(body)).to_bytes(4) + body
