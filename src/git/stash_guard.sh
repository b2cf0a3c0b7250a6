# Follows a line that sets $git to the real program.

# Counts the options before the subcommand, and finds the subcommand and its first word.
options=0 is_value= subcommand= action=
for word do
    if [ -n "$subcommand" ]; then
        action=$word
        break
    fi
    case $is_value$word in
        -C | -c | --git-dir | --work-tree | --namespace | --config-env) is_value=yes ;;
        *) if [ -n "$is_value" ] || [ "${word#-}" != "$word" ]; then is_value=; else subcommand=$word; continue; fi ;;
    esac
    options=$((options + 1))
done

# Runs git with the caller's options, and then with the words of $question.
ask() {
    left=$options
    for word do
        shift
        if [ "$left" -gt 0 ]; then set -- "$@" "$word"; fi
        left=$((left - 1))
    done
    set -f
    "$git" "$@" $question 2>/dev/null
}

case $subcommand in
    stash) meaning="stash $action" ;;
    '' | add | cat-file | commit | config | diff | grep | log | ls-files | rev-parse | show | status) meaning= ;;
    merge | pull | rebase) meaning=$subcommand ;;
    *) meaning=$(question="config alias.$subcommand" ask "$@") ;;
esac
case $meaning in
    'stash create' | merge* | pull* | rebase*)
        [ -z "${KINFLOW_STASH_SETTING:-}" ] || export "$KINFLOW_STASH_SETTING=/dev/null" ;;
    stash | 'stash '* | '!'*'git stash'*)
        case $(question='rev-parse --absolute-git-dir' ask "$@") in */worktrees/kin-wf-*)
            echo "git stash is refused in this worktree: it shares one stash with other agents and the user." >&2
            echo 'Set changes aside with: git diff > "$TMPDIR/aside.patch" && git apply -R "$TMPDIR/aside.patch"' >&2
            echo 'Bring them back with:   git apply "$TMPDIR/aside.patch"' >&2
            exit 1
        esac
esac
exec "$git" "$@"
