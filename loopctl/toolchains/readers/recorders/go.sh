# Stands in for `go`, which takes no listener. It runs `go test` verbosely, keeps that output as a
# record (see readers/record.py), and prints what go would have. `$go` is set above this text.
here=${0%/*}
case :$PATH: in *":$here:"*)  # so that a go which a test starts is not recorded
  path=:$PATH:
  path=${path%%":$here:"*}:${path#*":$here:"}
  path=${path#:}
  PATH=${path%:}
esac
[ "$1" = test ] || exec "$go" "$@"
shift

for tool in awk cat cksum env grep ls tee wc; do
  command -v $tool >/dev/null || exec "$go" test "$@"
done

own_flags=${GOFLAGS#-test.v=true}  # without the one that is for a go which we do not stand in for
is_verbose= names_packages= previous= options= is_for_tests=
for word in $own_flags "$@"; do
  case $word in --?*) word=${word#-} ;; esac
  case $word in
    -C | -C=* | -c | -n | -h | -*help | -*list | -*list=* | -*bench | -*bench=* | -*fuzz | -*fuzz=*)
      exec "$go" test "$@" ;;
    -v | -v=true | -test.v | -test.v=true | -json | -json=true) is_verbose=1 ;;
    -run | -run=* | -test.run=*) ;;  # what a retry may change, as are the packages
    -args) is_for_tests=1 ;;
    -*) options="$options $word" ;;
    *) case $previous in
         -run) ;;
         -*=* | -a | -asan | -benchmem | -buildvcs | -cover | -failfast | -fullpath | -json \
           | -modcacherw | -msan | -race | -short | -trimpath | -v | -work | -x) names_packages=1 ;;
         -*) options="$options $word" ;;  # the option's value
         *) if [ "$is_for_tests" ]; then options="$options $word"; else names_packages=1; fi ;;
       esac ;;
  esac
  previous=$word
done

folder=${here%/*}
stem=$folder/$(printf %06d $(ls "$folder" | wc -l))-$$  # records sort in the order of their starts
settings=$({ echo "$options"; env | grep -Ev '^(_|SHLVL|OLDPWD)='; } | cksum)
{
  printf 'runner\tgo\nplace\t%s\nsettings\t%s\n' "$PWD" "$settings" >"$stem.record" &&
    echo 'loopctl: go test is verbose' >"$stem.output"
} 2>/dev/null || exec "$go" test "$@"

# Without -v, go shows a test's log only if the test fails. When it is given packages, it shows
# nothing of one that passes but its last line.
without_verbosity() {
  awk -v names_packages="$names_packages" '
    function show(i) { for (i = 0; i < size; i++) print held[i]; size = 0; fflush() }
    function keep(line) { held[size++] = unended line; unended = "" }
    # A failed test has its log and the reports of its subtests in the order of their times.
    function keep_log(until, name) {
      name = reported[depth]
      while (kept[name] < lines[name] && times[name, kept[name]] < until)
        keep(indents[depth] logs[name, kept[name]++])
    }
    function end_reports(level) { for (; depth > level; depth--) keep_log(NR) }
    # The last output of a test may have no line end.
    /^ *[^ -]/ && match($0, /--- (PASS|SKIP|FAIL): [^ ]+ \([0-9.]+s\)$/) && index($0, ": " test " (") {
      unended = substr($0, 1, RSTART - 1); $0 = substr($0, RSTART)
    }
    /^ *--- (PASS|SKIP): / { test = ""; next }
    /^ *--- FAIL: / {
      test = ""; indent = substr($0, 1, index($0, "-") - 1)
      end_reports(length(indent) / 4)
      if (depth) keep_log(started[$3])
      keep($0); reported[++depth] = $3; indents[depth] = indent; next
    }
    { end_reports(0) }
    /^=== (RUN|PAUSE|CONT|NAME) / {
      test = $3
      if ($2 == "RUN") lines[test] = kept[test] = 0
      if ($2 == "RUN" || is_paused[test]) started[test] = NR
      is_paused[test] = $2 == "PAUSE"; next
    }
    test != "" && (/^    [^ ]+:[0-9]+: / || (/^        / && logged == NR - 1)) {
      times[test, lines[test]] = logged = NR; logs[test, lines[test]++] = $0; next
    }
    /^ok  \t/ && names_packages { size = 0 }
    { keep($0) }
    /^(ok  |FAIL|\?   )\t/ { show() }
    END { end_reports(0); show() }'
}

[ -z "$GOFLAGS" ] || GOFLAGS=${own_flags# }
trap : INT  # after a timeout, what go has printed must still arrive
{
  if [ "$is_verbose" ]; then "$go" test "$@"; else "$go" test -v "$@"; fi
  echo $? >"$stem.code"
} | (
  trap '' INT
  tee -a "$stem.output" | if [ "$is_verbose" ]; then cat; else without_verbosity; fi
)
exit "$(cat "$stem.code" 2>/dev/null || echo 130)"
