# Perl: fork and pipes, alarm, flock, temporary files, System V shared memory and semaphores, passwd and services
# needs: perl
exec perl - <<'PERL'
use strict;
use Fcntl ':flock';
use File::Temp 'tempfile';
use IPC::SysV qw(IPC_PRIVATE IPC_RMID);
my $pid = open(my $child, '-|') // die "fork: $!";
if (!$pid) { print 'hi'; exit }
<$child> eq 'hi' or die 'pipe';
my ($file) = tempfile();
flock($file, LOCK_EX) or die "flock: $!";
eval { local $SIG{ALRM} = sub { die "rang\n" }; alarm 9; kill ALRM => $$; sleep 9 };
alarm 0;
$@ eq "rang\n" or die 'alarm';
my $memory = shmget(IPC_PRIVATE, 64, 0600) // die "shmget: $!";
shmwrite($memory, 'x', 0, 1) && shmctl($memory, IPC_RMID, 0) or die "shm: $!";
semop(semget(IPC_PRIVATE, 1, 0600), pack('s!3', 0, 1, 0)) or die "semop: $!";
getpwuid($<) or die 'passwd';
print "ok\n";
PERL
