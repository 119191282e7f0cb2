<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Cores;
use Yoke\Bench\Failure;
use Yoke\Bench\Options;
use Yoke\Bench\Process;
use Yoke\Bench\Route;
use Yoke\Bench\Server\Classic;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Setup;
use Yoke\Bench\Table;
use Yoke\Bench\Wait;

/** A fresh install of Debian's WordPress. MariaDB shares the load's core, and its time is not counted. */
final class WordPress implements Workload
{
    private const SOURCE = '/usr/share/wordpress';
    private const INSTALL = <<<'PHP'
        const WP_INSTALLING = true;
        function wp_new_blog_notification() {}
        require 'wp-load.php';
        require 'wp-admin/includes/upgrade.php';
        add_filter('pre_http_request', fn () => new WP_Error('offline'));
        wp_install('A blog', 'ada', 'ada@example.com', true);
        PHP;

    /** @param string $app The folder that has wp-config.php. */
    public function __construct(private readonly string $app)
    {
    }

    public function describe(): string
    {
        return "WordPress's front page, one client with keep-alive, server on one core";
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Classic;
    }

    public function run(array $servers, Options $options): Table
    {
        $folder = sys_get_temp_dir() . '/yoke-bench-' . bin2hex(random_bytes(6));
        mkdir($folder, 0700);
        $database = null;
        try {
            $database = $this->startDatabase($folder);
            Wait::until('MariaDB to listen', fn (): bool => str_contains($database->output(), 'ready for connections'));
            $page = new Route('/', $this->install("$folder/public"), 'text/html; charset=UTF-8');
            // A page takes long, so those that are unfinished when a round ends would distort it.
            $steady = new Steady(new Setup($folder, connections: 1, classic: true), $page, warmUpSeconds: 1);

            return $steady->run($servers, $options);
        } finally {
            $database?->stop();
            Process::run(['rm', '-r', $folder]);
        }
    }

    private function startDatabase(string $folder): Process
    {
        $options = ['--no-defaults', "--datadir=$folder/data", ...(posix_geteuid() === 0 ? ['--user=root'] : [])];
        Process::run(['mariadb-install-db', ...$options, '--skip-test-db']);
        file_put_contents(
            "$folder/setup.sql",
            "CREATE DATABASE wordpress;\nGRANT ALL ON wordpress.* TO wordpress@localhost IDENTIFIED BY '';\n",
        );
        $serving = ['--skip-networking', "--socket=$folder/mariadb.sock", "--init-file=$folder/setup.sql"];

        return new Process(['/usr/sbin/mariadbd', ...$options, ...$serving], Cores::apart()->load);
    }

    /** Returns the front page, as the php command renders it. */
    private function install(string $root): string
    {
        Process::run(['cp', '--recursive', '--dereference', self::SOURCE, $root]);
        copy("$this->app/wp-config.php", "$root/wp-config.php");
        $php = ['env', "--chdir=$root", 'REQUEST_METHOD=GET', 'REQUEST_URI=/', PHP_BINARY, '-r'];
        Process::run([...$php, self::INSTALL]);
        Process::run([...$php, 'ob_start(); require "index.php"; file_put_contents("../page", ob_get_clean());']);

        return (string) file_get_contents("$root/../page");
    }
}
