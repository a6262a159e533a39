! Each rank makes its own frames of two kinds of particle, and all sort them together.
! Run it with: mpirun -n 3 ./mpi_fortran
program ranks
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  use emc2d
  implicit none
  integer, parameter :: side = 32, n_frames = 400
  real(real64) :: x(side**2), y(side**2), noise(side**2), turn
  integer, allocatable :: kinds(:), own_counts(:, :), classes(:)
  integer :: rank, n_ranks, provided, i, j, agree
  type(emc2d_plan) :: plan

  ! emc2d has threads of its own, but uses MPI only on the thread that calls it.
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, n_ranks)

  x = [((i - 16.5_real64, i = 1, side), j = 1, side)]
  y = [((j - 16.5_real64, i = 1, side), j = 1, side)]
  allocate(kinds, source=[(1 + mod(i, 2), i = n_frames * rank / n_ranks + 1, n_frames * (rank + 1) / n_ranks)])
  call random_seed(size=j)
  call random_seed(put=[(rank + i, i = 1, j)])
  allocate(own_counts(side**2, size(kinds)))
  do i = 1, size(kinds)  ! the first kind has two lobes, the second three
    call random_number(turn)
    call random_number(noise)
    own_counts(:, i) = merge(1, 0, 10 * noise < 1 + cos((1 + kinds(i)) * (atan2(y, x) + 6.283 * turn)))
  end do

  call plan%create(n_classes=2, n_rotations=36)
  call plan%set_communicator(MPI_COMM_WORLD%MPI_VAL)  ! collective
  call plan%set_detector(x, y)
  call plan%set_frames(own_counts)
  call plan%converge(100)  ! collective
  call plan%get_assignments(classes)
  call plan%destroy()

  call MPI_Allreduce(count(classes == kinds), agree, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Finalize()
  agree = max(agree, n_frames - agree)  ! the classes come in any order
  if (rank == 0) print '(i0, a, i0, a)', agree, ' of ', n_frames, ' frames are in the right class'
  if (agree < 0.95 * n_frames) error stop 1
end program
