# tar, gzip, cp -a, install and mv between scratch folders: links, FIFOs, sparse files, modes and times survive
# needs: tar gzip cp install mkfifo truncate fallocate flock stat
set -e
mkdir tree copy
echo data > tree/file
ln tree/file tree/hard
ln -s file tree/soft
mkfifo tree/fifo
truncate -s 1M tree/sparse
fallocate -l 4096 tree/reserved
chmod 751 tree/file
touch -d @1000000000 tree/file
tar -czSf /tmp/tree.tgz tree
tar -xpzf /tmp/tree.tgz -C copy
cp -a copy/tree /var/tmp/tree
mv /var/tmp/tree "$HOME/tree"
[ "$(stat -c '%a %h %Y' "$HOME/tree/file")" = '751 2 1000000000' ]
[ -p "$HOME/tree/fifo" ]
[ "$(cat "$HOME/tree/soft")" = data ]
install -D -m 755 tree/file prefix/bin/file
flock tree/file sync tree/file
echo ok
