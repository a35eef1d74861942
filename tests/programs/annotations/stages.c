/* Two PETSc stages, one inside the other. */
#include <petscsys.h>

int main(int count, char **words) {
    PetscLogStage assemble, solve;
    PetscCall(PetscInitialize(&count, &words, NULL, NULL));
    PetscCall(PetscLogStageRegister("Assemble", &assemble));
    PetscCall(PetscLogStageRegister("Solve", &solve));
    for (int step = 0; step < 4; step++) {
        PetscCall(PetscLogStagePush(assemble));
        for (int turn = 0; turn < 2; turn++) {
            PetscCall(PetscLogStagePush(solve));
            PetscCall(PetscLogStagePop());
        }
        PetscCall(PetscLogStagePop());
    }
    return PetscFinalize();
}
