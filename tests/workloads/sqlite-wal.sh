# SQLite with a write-ahead log and two writers: POSIX locks, shared mappings, fsync
# needs: sqlite3
set -e
sqlite3 db 'pragma journal_mode=wal; create table t(n)' > /dev/null
for n in 20 22; do sqlite3 -cmd '.timeout 20000' db "insert into t values ($n)" & done
wait
[ "$(sqlite3 db 'vacuum; select sum(n) from t')" = 42 ]
echo ok
