<?php

namespace Yoke\Tests;

/** Debian's WordPress in classic mode, on MariaDB, used as its owner would. */
final class WordPressTest extends ServerTestCase
{
    private const PASSWORD = 'a long enough pass phrase 4711';
    private const CONFIG = <<<'PHP'
        <?php
        const DB_NAME = 'wordpress', DB_USER = 'wordpress', DB_PASSWORD = '', DB_HOST = 'localhost:{socket}';
        const WP_HTTP_BLOCK_EXTERNAL = true, DISABLE_WP_CRON = true;
        const NONCE_KEY = 'some key', NONCE_SALT = 'some salt';
        $table_prefix = 'wp_';
        require ABSPATH . 'wp-settings.php';
        PHP;

    private Browser $browser;
    private string $site;

    public function testInstallsLogsInUploadsAndPublishes(): void
    {
        $this->requireExtension('mysqli', 'gd');
        $server = $this->startWordPress($this->startMariaDb());
        $this->site = "http://$server->address";
        $this->browser = new Browser();

        $this->install();
        $this->logIn();
        $image = $this->upload($server);
        $post = $this->publish($image);

        $this->browser->open($post);
        $this->assertMatchesRegularExpression('~/\d{4}/\d\d/\d\d/served-by-yoke/$~', $post);
        $this->assertStringNotContainsString('index.php', $post);
        $this->assertSame('Served by Yoke', trim($this->browser->text('.wp-block-post-title')));
        $this->assertSame(800, $this->browser->waitFor('document.querySelector(".wp-block-image img").naturalWidth'));
        $this->assertSame([], array_values(preg_grep('/Failed to load.*status of|Uncaught/', $this->browser->takeErrors())));

        $asVisitor = fn ($path) => $server->get($path, ['Host' => $server->address]);
        $this->assertStringContainsString('Served by Yoke', $asVisitor('/')->body);
        $this->assertSame(404, $asVisitor('/no-such-post/')->status);
        $this->assertStringContainsString('/wp-login.php', $asVisitor('/wp-admin/')->header('Location'));
        $this->browser->close();
    }

    private function install(): void
    {
        $this->browser->open("$this->site/")
            ->type('#weblog_title', 'A blog')
            ->type('#user_login', 'ada')
            ->type('#admin_email', 'ada@example.com')
            ->waitFor('document.querySelector("#pass1").value');
        $this->browser->run('document.querySelector("#pass1").value = ""');
        $this->browser->type('#pass1', self::PASSWORD)->click('#submit')->waitFor('document.querySelector(".install-success")');
    }

    private function logIn(): void
    {
        // The page moves the focus a moment after it has loaded.
        $this->browser->open("$this->site/wp-login.php")->waitFor('document.activeElement.id === "user_login"');
        $this->browser->type('#user_login', 'ada')->type('#user_pass', self::PASSWORD)->click('#wp-submit');
        $this->assertSame('ada', $this->browser->text('#wp-admin-bar-my-account .display-name'));
    }

    /** Returns the image's address. */
    private function upload(Server $server): string
    {
        $picture = imagecreatetruecolor(800, 600);
        mt_srand(1);
        for ($i = 0; $i < 100_000; $i++) {
            imagesetpixel($picture, mt_rand(0, 799), mt_rand(0, 599), mt_rand(0, 0xffffff));
        }
        imagepng($picture, "$server->dir/noise.png");

        $this->browser->open("$this->site/wp-admin/media-new.php")->type('.moxie-shim input[type=file]', "$server->dir/noise.png");
        $url = $this->browser->waitFor('document.querySelector(".copy-attachment-url")?.dataset.clipboardText');
        $path = parse_url($url, PHP_URL_PATH);
        $this->assertSame(md5_file("$server->dir/noise.png"), md5($server->get($path)->body));
        $this->assertSame('image/png', $server->get(str_replace('.png', '-150x150.png', $path))->header('Content-Type'));
        return $url;
    }

    /** Returns the post's address. */
    private function publish(string $image): string
    {
        $this->browser->open("$this->site/wp-admin/post-new.php")->click('.components-guide .components-modal__header button');
        $this->browser->run(<<<'JS'
            wp.data.dispatch('core/editor').editPost({title: 'Served by Yoke'});
            wp.data.dispatch('core/block-editor').insertBlocks(wp.blocks.createBlock('core/image', {url: arguments[0]}));
            JS, $image);
        $this->browser->click('.editor-post-publish-panel__toggle[aria-disabled=false]');
        // The panel slides in, and a click would miss a button that is still moving.
        $this->browser->waitFor('document.querySelector(".editor-post-publish-button")');
        $this->browser->run('document.querySelector(".editor-post-publish-button").click()');
        return $this->browser->waitFor('document.querySelector(".post-publish-panel__postpublish-header a")?.href');
    }

    /** Returns the path of its socket. */
    private function startMariaDb(): string
    {
        $folder = new Folder();
        $options = ['--no-defaults', "--datadir=$folder->path/data", '--innodb-log-file-size=8M', '--user=' . posix_getpwuid(posix_geteuid())['name']];
        $installed = Process::run(['mariadb-install-db', ...$options, '--skip-test-db'], seconds: 60);
        $this->assertSame(0, $installed->exitCode, $installed->stderr);
        $setup = $folder->write('setup.sql', "CREATE DATABASE wordpress;\nGRANT ALL ON wordpress.* TO wordpress@localhost IDENTIFIED BY '';\n");
        $process = $this->spawn(['mariadbd', ...$options, '--skip-networking', "--socket=$folder->path/socket", "--init-file=$setup"]);
        Wait::until(fn () => str_contains($process->stderr(), 'ready for connections'), 'MariaDB to listen', 60);
        return "$folder->path/socket";
    }

    private function startWordPress(string $socket): Server
    {
        $folder = new Folder();
        $copied = Process::run(['cp', '--recursive', '--dereference', '/usr/share/wordpress', "$folder->path/public"], seconds: 60);
        $this->assertSame(0, $copied->exitCode, $copied->stderr);
        chmod("$folder->path/public/wp-content", 0777);
        return $this->server(
            '',
            // The installer requests a page of its own site.
            env: ['PHP_WORKERS' => 4] + Server::CLASSIC,
            ini: ['sendmail_path' => '/bin/true'],
            files: ['public/wp-config.php' => str_replace('{socket}', $socket, self::CONFIG)],
            folder: $folder,
        )->allowLog('~Undefined variable \$upload_(url_)?path .*wp-admin/install.php~'); // From Debian's own patch.
    }
}
