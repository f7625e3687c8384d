# Sent once to a POSIX sh that stays open on the host. A poll is then one line of calls to these functions.
# Each part of a reply ends with a line that starts with $mark, a secret that is new for every poll.
exec 2>/dev/null
export LC_ALL=C SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 mark

# These would silently filter or reshape what Slurm's commands print.
unset SLURM_CLUSTERS $(env | grep -oE '^(SQUEUE|SINFO|SACCT|SCONTROL|SSHARE)_[A-Za-z0-9_]*')
# With FederationParameters=fed_display, other clusters' jobs and nodes would be taken for this one's.
export SQUEUE_LOCAL=1 SACCT_LOCAL=1 SCONTROL_LOCAL=1

# The words of $hung are GROUP:NAME, one for each probe that outlived SIGKILL, as a process in a dead driver
# or file system can. No new probe of that name starts until the old one has gone.
hung=
plain_files_answer=
mount_table=
mounts_were_slow=
was_late=
child=
untimed=
nl='
'
trap '[ -z "$child" ] || kill -KILL "-$child"; [ -z "$untimed" ] || kill -KILL "$untimed"; exit' HUP TERM

# Kept open, this tells a script what the kernel has logged since the last time. Some containers link a tty here.
[ -L ./dev/kmsg ] || [ ! -c ./dev/kmsg ] || command exec 5<./dev/kmsg

# Each write becomes a packet that the exporter must decrypt, so the shell's own lines wait for each other.
# $unsent is a format for printf, and holds nothing but marks, statuses and numbers.
unsent=
end_part() { unsent="$unsent\\n$mark $1\\n"; }
send() {
    [ -z "$unsent" ] || printf "$unsent"
    unsent=
}

# begin MARK MAX_PROCESSES UNREAD_LINES
begin() {
    mark=$1 max_processes=$2 unread=$3 paths= lists= pids= count=0
    still_hung=
    set -f
    for entry in $hung; do
        set +f
        has_processes "${entry%%:*}" && still_hung="$still_hung $entry"
    done
    set +f
    hung=$still_hung needs_timeout=$still_hung$was_late was_late=
    end_part begin
}

# has_processes GROUP
has_processes() { grep -qs ") [^Z] [0-9]* $1 [^)]*\$" /proc/[0-9]*/stat; }

is_hung() {
    case "$hung " in *":$1 "*) return 0 ;; esac
    return 1
}

# start SECONDS COMMAND...: timeout leads a process group, and kills all of it when the time is up.
start() {
    send
    timeout -s KILL "$@" </dev/null &
    child=$!
}

# finish GROUP NAME: fails if the probe ran out of time.
finish() {
    wait "$1"
    status=$?
    case $status in 124 | 137) hung="$hung $1:$2" was_late=yes && return 1 ;; esac
    child=
}

# attempt COMMAND...: timeout would double the cost of a probe, so while all is well the exporter keeps the time.
# It sends an empty line when a reply is overdue, and the attempt then fails. COMMAND must start no other process.
attempt() {
    [ -z "$needs_timeout" ] || return 1
    send
    trap needs_timeout=yes URG
    "$@" </dev/null &
    untimed=$!
    { while :; do read -r _ <&6; more=$?; kill -URG $$ && [ $more = 0 ] || exit; done & } 6<&0
    watcher=$!
    [ -n "$needs_timeout" ] || wait $untimed
    trap - URG
    kill -KILL $watcher ${needs_timeout:+$untimed}
    wait $watcher
    untimed=
    [ -n "$needs_timeout" ] || return 0
    end_part abandoned
    return 1
}

# probe NAME SECONDS COMMAND...: fails if it ran out of time.
probe() {
    name=$1 seconds=$2
    shift 2
    ! is_hung "$name" && { attempt "$@" || { start "$seconds" "$@" && finish "$child" "$name"; }; }
}

# files NAME SECONDS PATH...: every line comes after its file's path, so no content can pose as another file.
files() {
    name=$1 seconds=$2 outcome=ok
    shift 2
    for path; do
        [ -e "$path" ] || continue
        probe "$name" "$seconds" grep -asH --null -e '' -- "$@" || outcome=late
        break
    done
    end_part $outcome
}

# with_lines LINES COMMAND...: adds each line to the command's arguments.
with_lines() {
    lines=$1 usual_ifs=$IFS IFS=$nl
    shift
    set -f
    set -- "$@" $lines
    set +f
    IFS=$usual_ifs
    "$@"
}

# plain_files SECONDS: reads $paths. If these hang, the poll is lost anyway and the exporter opens a new shell.
# So once they have answered, they are read without the cost of a time limit.
plain_files() {
    if [ -z "$plain_files_answer" ]; then
        with_lines "$paths" files plain "$1"
        [ $outcome = late ] || plain_files_answer=yes
    else
        [ -z "$paths" ] || { send; with_lines "$paths" grep -asH --null -vE -e "$unread" -- </dev/null; }
        end_part ok
    fi
}

# process_list PATH: adds it to $lists and its processes to $pids, if it has any.
process_list() {
    has_any=
    while read -r pid && has_any=yes && [ $((count += 1)) -le "$max_processes" ]; do pids="$pids $pid"; done <"$1"
    [ -z "$has_any" ] || lists=$lists$nl$1
}

# processes SECONDS DAEMON "FILE...": reads $lists, and files of the processes in them or under a daemon.
processes() {
    seconds=$1 daemon=$2 wanted=$3 level= own=$lists
    if [ -n "$daemon" ]; then
        children=
        read -r children <./proc/1/task/1/children
        for pid in $children; do
            read -r name <"./proc/$pid/comm" && [ "$name" = "$daemon" ] || continue
            level="$level $pid" own=$own$nl./proc/$pid/cmdline
        done
    fi
    while [ -n "$level" ]; do
        parents=$level level=
        for pid in $parents; do
            [ $((count += 1)) -le "$max_processes" ] || break
            pids="$pids $pid"
            for list in ./proc/"$pid"/task/*/children; do
                children=
                read -r children <"$list"
                level="$level${children:+ }$children"
            done
        done
    done
    to_count=
    for name in $wanted; do
        [ "$name" = fd ] && to_count=$pids && continue
        of_name=
        for pid in $pids; do of_name=$of_name$nl./proc/$pid/$name; done
        own=$own$of_name
    done
    if [ -z "$own" ]; then
        outcome=ok
    elif [ -z "$plain_files_answer" ]; then
        with_lines "$own" probe processes "$seconds" grep -asH --null -e '' -- && outcome=ok || outcome=late
    else
        # To start grep costs as much as to read 50 files, so this one reads $paths too, unless it runs out of time.
        with_lines "$own$paths" probe processes "$seconds" grep -asH --null -vE -e "$unread" -- &&
            outcome=ok paths= || outcome=late
    fi
    for pid in $to_count; do
        [ -r "./proc/$pid/fd" ] && count_files "./proc/$pid/fd" "./proc/$pid/fd"/*
    done
    end_part $outcome
}

count_files() {
    [ "$2" != "$1/*" ] || set -- "$1"
    unsent="$unsent$1\\000$(($# - 1))\\n"
}

# run NAME SECONDS COMMAND...: makes two parts, the command's output and its errors.
run() {
    name=$1 seconds=$2
    shift 2
    if ! command -v "$1" >/dev/null; then
        end_part 127
    elif is_hung "$name"; then
        end_part late
    else
        start "$seconds" sh -c 'exec 3>&1; errors=$("$@" 2>&1 >&3 3>&-)
            printf "\n%s %s\n%.4000s" "$mark" $? "$errors"' sh "$@" 5<&-
        finish "$child" "$name" || end_part late
    fi
    end_part errors
}

# run_quietly NAME SECONDS COMMAND...: the same without the errors, and so without the two processes that gather them.
run_quietly() {
    name=$1
    shift
    if ! is_hung "$name" && start "$@" && finish "$child" "$name"; then end_part $status; else end_part late; fi
    end_part errors
}

# background TAG SECONDS SECONDS_TO_READ GROUP COMMAND...: returns at once. GROUP is what the last run left behind.
# It needs no file and no second session, as its reports go straight into the shell's output, even amid a reply.
background() (
    tag=$1 seconds=$2 seconds_to_read=$3 group=$4
    shift 4
    { { run_and_report "$@" | report_start_of out; } 4>&1 | report_start_of err; } 3>&1 5<&- &
)

# A pipe keeps one short write in one piece, and the exporter cuts it out by its tag.
report() { printf '\001%s %s %s\n' "$tag" "$1" "$2" >&3; }

run_and_report() {
    status=
    if [ -z "$group" ] || ! has_processes "$group"; then
        timeout -s KILL "$seconds" "$@" </dev/null 2>&4 3>&- 4>&- &
        group=$!
        wait "$group"
        status=$?
        kill -KILL "-$group" || [ $status = 137 ] || group=
    fi
    report end "$status $group"
}

# The rest is read too, or SIGPIPE would fail a talkative command. A process that got away may never close the pipe.
report_start_of() {
    report "$1" "$(timeout -s KILL "$seconds_to_read" sh -c 'dd bs=1 count=600; exec cat >/dev/null' | base64 -w 0)"
}

# statfs RUNNER NAME...
statfs() {
    runner=$1
    shift
    for mount; do
        shift
        case $mount in *\\*) mount=$(printf %b "$(printf %s "$mount" | sed 's/\\/\\0/g')") ;; esac
        set -- "$@" ".$mount"
    done
    $runner stat -f --printf '%S %b %a %c %d %n\0' "$@"
}

# mounts SECONDS REGEX ARE_THE_SAME
mounts() {
    seconds=$1 earlier=$mount_table
    [ -n "$earlier" ] && [ "$3" = 1 ] || mount_table=$2$(cat ./proc/mounts)
    set -f
    [ "$mount_table" = "$earlier" ] || points=$(sed -E -e "\\#$2#d" -e 's/^[^ ]* ([^ ]+) .*/\1/' ./proc/mounts)
    measure $points
}

# folders SECONDS NAME...
folders() {
    seconds=$1 mounts_were_slow=
    shift
    set -f
    for name; do is_hung "$name" && mounts_were_slow=yes; done
    measure "$@"
}

# measure NAME...: asks about all at once, and about each on its own while any is slow.
measure() {
    [ -z "$needs_timeout" ] && at_once=attempt || at_once="probe mounts $seconds"
    if [ -n "$mounts_were_slow" ] || ! statfs "$at_once" "$@"; then
        mounts_were_slow= probes=
        for name; do
            if is_hung "$name"; then
                mounts_were_slow=yes
            else
                statfs "start $seconds" "$name"
                probes="$probes $child:$name"
            fi
        done
        for probe in $probes; do
            finish "${probe%%:*}" "${probe#*:}" || mounts_were_slow=yes
        done
        for name; do
            is_hung "$name" && send && printf 'hung %s\0' "$name"
        done
    fi
    set +f
    end_part ok
}
