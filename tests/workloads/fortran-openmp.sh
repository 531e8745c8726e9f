# gfortran with OpenMP and a scratch file
# needs: gfortran
set -e
cat > sum.f90 <<'F'
program sum
  integer :: i, total = 0, back
  !$omp parallel do reduction(+:total)
  do i = 1, 100
    total = total + i
  end do
  open (10, status='scratch')
  write (10, *) total
  rewind (10)
  read (10, *) back
  if (back /= 5050) error stop
end program
F
gfortran -fopenmp sum.f90 -o sum
./sum
echo ok
