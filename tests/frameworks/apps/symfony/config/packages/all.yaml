framework:
    secret: '%env(APP_SECRET)%'
    csrf_protection: true
    session:
        # The handler that sets session.save_path once, in its constructor.
        handler_id: session.handler.native_file
        save_path: '%kernel.project_dir%/var/sessions'

security:
    password_hashers:
        Symfony\Component\Security\Core\User\InMemoryUser: plaintext
    providers:
        users:
            memory:
                users:
                    ada: {password: secret, roles: [ROLE_USER]}
                    bob: {password: secret, roles: [ROLE_USER]}
    firewalls:
        main:
            lazy: true
            form_login:
                login_path: /login
                check_path: /login
                default_target_path: /me
                username_parameter: name
                password_parameter: password
                enable_csrf: true
                csrf_parameter: _token
                csrf_token_id: form

doctrine:
    dbal:
        driver: pdo_mysql
        host: '%env(DB_HOST)%'
        port: '%env(int:DB_PORT)%'
        dbname: test
        user: test
        server_version: 10.11.0-MariaDB
    orm:
        mappings:
            App: {type: attribute, dir: '%kernel.project_dir%/src/Entity', prefix: App\Entity}

monolog:
    handlers:
        stderr: {type: stream, path: 'php://stderr', level: warning}
