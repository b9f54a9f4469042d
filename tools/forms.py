"""Converts a recording to many file formats, sample rates, channel layouts and levels."""

import subprocess

STEREO = "pan=stereo|c0=c0|c1="
FORMS = {
    "16-bit.wav": "-ar 44100 -ac 2 -c:a pcm_s16le",
    "24-bit-96kHz.wav": "-ar 96000 -c:a pcm_s24le",
    "float-16kHz.wav": "-ar 16000 -c:a pcm_f32le",
    "48kHz.flac": "-ar 48000 -ac 2 -compression_level 0",
    "128k.mp3": "-ar 44100 -ac 2 -b:a 128k",
    "96k.m4a": "-ar 44100 -c:a aac -aac_coder fast -b:a 96k",
    "64k.opus": "-c:a libopus -b:a 64k -compression_level 3",
    "5.1.wav": "-ar 48000 -af pan=5.1|FL=.6*c0|FR=.6*c0|FC=.4*c0|LFE=c0|BL=.2*c0|BR=.2*c0",
    "dead-channel.wav": f"-af {STEREO}0*c0",
    "inverted-channel.wav": f"-af {STEREO}-1*c0",
    "20dB-quieter.wav": "-af volume=-20dB",
}


def write_forms(recording, folder):
    """Convert a mono recording to each entry of `FORMS`, and return the new paths by name."""
    paths = {name: folder / name for name in FORMS}
    outputs = [word for name, path in paths.items() for word in (*FORMS[name].split(), path)]
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", recording, *outputs], check=True)
    return paths
