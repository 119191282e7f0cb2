<?php

namespace Yoke\Tests;

require_once __DIR__ . '/fixtures/connections/clients.php';

/** Tests of an application that uses the Bank of fixtures/connections through one kind of client. */
abstract class DatabaseCase extends ServerTestCase
{
    protected const OPEN_TRANSACTION = 'left a transaction open on a lasting connection';
    protected const RECYCLE = 'Worker scheduled for recycling';

    /** The test's own connection to the same database. */
    protected \Bank $outside;

    public static function tearDownAfterClass(): void
    {
        Databases::stopAll();
    }

    protected static function cases(string ...$kinds): array
    {
        return array_combine($kinds, array_map(fn ($kind) => [$kind], $kinds));
    }

    /**
     * @param array $routes the handler's code by path. `/ping` is there already, and has been asked for once.
     * @param int $sockets how many connections the application keeps
     */
    protected function application(
        string $kind,
        array $routes,
        string $boot = '$bank = Bank::open();',
        array $env = [],
        int $sockets = 1,
        array $ini = [],
    ): Server {
        if (!str_starts_with($kind, 'stream')) {
            $this->requireExtension(str_replace('_persistent', '', $kind));
        }
        $database = Databases::serverOf($kind);
        $observer = ['mariadb' => 'pdo_mysql', 'postgres' => 'pdo_pgsql', 'sqlite' => 'pdo_sqlite'][$database] ?? 'stream';
        $this->outside = \Bank::open($observer, Databases::address($database));
        $this->outside->reset();

        $handler = 'switch (strtok($_SERVER["REQUEST_URI"], "?")) {';
        foreach ($routes + ['/ping' => 'echo "pong";'] as $path => $code) {
            $handler .= "case '$path': $code; break;\n";
        }
        $server = $this->worker(
            "$handler }",
            "require 'clients.php'; $boot",
            env: $env + Databases::environment($kind) + ['RUNTIME_HOOKS' => 'all'],
            ini: $ini,
            files: Folder::filesOf(__DIR__ . '/fixtures/connections'),
        )->allowDescriptors($sockets);
        $server->get('/ping');
        return $server;
    }

    /** Begins a request whose code calls note() and then parks, and returns once it has. */
    protected function beginParked(Server $server, string $target): Client
    {
        $notes = count($server->notes());
        $client = $server->begin($target);
        $server->waitForNotes($notes + 1);
        $this->assertSame('pong', $server->get('/ping')->body);
        $this->assertFalse($client->isReadable(), "$target did not wait");
        return $client;
    }

    protected function tearDown(): void
    {
        unset($this->outside);
        parent::tearDown();
    }
}
