# Prints the newest line of the kernel's log, the lines since the last read that hold one of the words, and a summary.
# Arguments: a regex for the newest line of the last read; the words, one on each line; the most lines to look at;
# and the source of the last read, if the kernel had already been quiet before that.
export KNOWN="$1" WORDS="$2" MOST="$3"

# The newest line comes first. In a flood, a few lines of each sort are kept, so that one sort cannot hide another.
sift() {
    awk -v source="$1" '
    BEGIN { count = split(ENVIRON["WORDS"], words, "\n") }
    /^ / { next }
    $0 ~ ENVIRON["KNOWN"] { met = 1; exit }
    {
        for (i = 1; i <= count; i++) if (at = index($0, words[i])) break
        if (!scanned++ || at && (kept < 100 || kept < 300 && seen[substr($0, at, length(words[i]) + 24)]++ < 10)) {
            kept++
            print
        } else if (at) skipped++
        if (scanned >= ENVIRON["MOST"] + 0) exit
    }
    END { if (!scanned && !met) exit 1; print source, scanned + 0, skipped + 0, met + 0 }'
}

# session.sh keeps /dev/kmsg open if it may. While nothing comes from there, the rest would find nothing new either.
# The journal can lag behind it, so the log is read in full once more after the kernel has gone quiet.
case $(dd iflag=nonblock bs=8192 status=none 2>&1 <&5) in dd:*"temporarily unavailable")
    echo quiet
    [ -z "$4" ] || { echo "$4 0 0 1"; exit; } ;;
esac

command -v awk >/dev/null || { echo "awk is not on PATH"; exit 1; }
# Unlike -k, this goes back beyond the boot. The message id is that of "Missed N kernel messages".
journalctl -qr -n "$MOST" -o json \
    --output-fields=MESSAGE,MESSAGE_ID,_SOURCE_MONOTONIC_TIMESTAMP,_SOURCE_BOOTTIME_TIMESTAMP \
    _TRANSPORT=kernel SYSLOG_FACILITY=0 + _TRANSPORT=driver MESSAGE_ID=e9bf28e6e834481bb6f48f548ad13606 |
    sift journal && exit
# This is what dmesg reads, but with a number for each record, and its newlines escaped. Some containers link a tty here.
[ ! -L ./dev/kmsg ] && dd if=./dev/kmsg iflag=nonblock ibs=8192 obs=65536 | tac | sift kmsg && exit
if [ -n "$(journalctl -q --system -n 1)" ]; then
    echo empty
elif [ -d ./run/systemd/journal ] || [ -c ./dev/kmsg ]; then
    echo refused
else
    echo absent
fi
