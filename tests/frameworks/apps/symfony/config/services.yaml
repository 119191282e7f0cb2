services:
    App\Controller\:
        resource: ../src/Controller/
        autowire: true
        autoconfigure: true
