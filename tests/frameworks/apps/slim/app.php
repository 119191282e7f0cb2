<?php

// Returns the application and its entity manager. FrameworkCase describes the routes.

namespace App;

use Doctrine\DBAL\DriverManager;
use Doctrine\ORM\EntityManager;
use Doctrine\ORM\ORMSetup;
use Laminas\Diactoros\CallbackStream;
use Monolog\Handler\StreamHandler;
use Monolog\Logger;
use Nyholm\Psr7\Response;
use OxPHP\Server\Worker;
use Slim\Factory\AppFactory;
use Symfony\Component\Cache\Adapter\ArrayAdapter;
use Twig\Environment;
use Twig\Loader\FilesystemLoader;

$mapping = ORMSetup::createAttributeMetadataConfig([__DIR__ . '/src'], cache: new ArrayAdapter());
if (PHP_VERSION_ID >= 80400) {
    $mapping->enableNativeLazyObjects(true);
} else {
    $mapping->setProxyDir(__DIR__ . '/var/proxies');
    $mapping->setProxyNamespace('Proxies');
}
$database = ['driver' => 'pdo_mysql', 'host' => getenv('DB_HOST'), 'port' => (int) getenv('DB_PORT'), 'dbname' => 'test'];
$entities = new EntityManager(DriverManager::getConnection($database), $mapping);
$twig = new Environment(new FilesystemLoader(__DIR__ . '/templates'), ['cache' => __DIR__ . '/var/twig']);
$logger = new Logger('app', [new StreamHandler('php://stderr')]);
$json = fn ($value) => new Response(200, ['Content-Type' => 'application/json'], json_encode($value));

$app = AppFactory::create();
$app->addErrorMiddleware((bool) getenv('APP_DEBUG'), true, true, $logger);

$app->get('/json', fn ($request) => $json(['hello' => $request->getQueryParams()['name'] ?? 'world']));

$app->get('/page', fn ($request) => new Response(body: $twig->render(
    'page.html.twig',
    ['name' => $request->getQueryParams()['name'] ?? 'world', 'rows' => range(1, 20)],
)));

$app->post('/upload', function ($request) use ($json) {
    $file = $request->getUploadedFiles()['file'];
    $file->moveTo($moved = sys_get_temp_dir() . '/moved');
    return $json([$file->getClientFilename(), md5_file($moved)]);
});

$app->get('/stream', fn () => new Response(body: Pieces::open((function () {
    yield 'first;';
    gate();
    yield 'second';
})())));

$app->get('/after', fn () => new Response(body: 'sent'));

$app->get('/log', function () use ($logger) {
    $logger->warning('A line for the log');
    return new Response(body: 'logged');
});

$app->get('/headers', function () {
    setcookie('native', '1');
    header('X-Replaced: old');
    $headers = ['Location' => '/queue/1', 'Set-Cookie' => ['a=1', 'b=2'], 'X-Replaced' => ['new', 'newer']];
    return new Response(202, $headers, str_repeat('x', 200_000));
});

$app->get('/callback', fn () => new Response(201, body: new CallbackStream(function () {
    echo 'echoed;';
    return 'returned';
})));

$app->get('/flushed', function () {
    echo 'early;';
    flush();
    return new Response(200, ['X-Late' => 'yes'], 'late');
});

$app->get('/facts', fn () => $json(['requests' => Worker::current()->requestCount(), 'memory' => memory_in_use()]));

$app->group('', function ($routes) use ($json, $entities) {
    $routes->get('/login', fn () => new Response(body: "<input name=\"_token\" value=\"$_SESSION[token]\">"));

    $routes->post('/login', function ($request) {
        session_regenerate_id(true);
        $_SESSION['user'] = $request->getParsedBody()['name'];
        return new Response(302, ['Location' => '/me']);
    });

    $routes->get('/me', function () use ($json) {
        $me = ['user' => $_SESSION['user'] ?? null, 'draft' => $_SESSION['draft'] ?? null, 'flash' => $_SESSION['flash'] ?? null];
        unset($_SESSION['flash']);
        return $json($me);
    });

    $routes->post('/draft', function ($request) {
        $_SESSION['draft'] = $request->getParsedBody()['text'];
        $_SESSION['flash'] = "Saved $_SESSION[draft]";
        return new Response(302, ['Location' => '/me']);
    });

    $routes->get('/notes', function ($request) use ($json, $entities) {
        if (isset($request->getQueryParams()['add'])) {
            $entities->persist(new Note($_SESSION['user'], $request->getQueryParams()['add']));
            $entities->flush();
        }
        $notes = $entities->getRepository(Note::class)->findBy(['author' => $_SESSION['user']], ['id' => 'ASC']);
        return $json(array_column($notes, 'text'));
    });

    $routes->get('/abandon', function () use ($entities) {
        $entities->beginTransaction();
        $entities->persist(new Note($_SESSION['user'], 'abandoned'));
        $entities->flush();
        return new Response(403);
    });

    $routes->get('/end/{how}', fn ($request, $response, $path) => end_badly($path['how'], $_SESSION['user'] ?? null));

    $routes->get('/park', function () use ($json) {
        gate(park: true);
        return $json($_SESSION['user'] ?? null);
    });
})->add(function ($request, $next) {
    session_start();
    $_SESSION['token'] ??= bin2hex(random_bytes(16));
    $isForged = $request->getMethod() === 'POST' && !hash_equals($_SESSION['token'], $request->getParsedBody()['_token'] ?? '');
    return $isForged ? new Response(419) : $next->handle($request);
});

return [$app, $entities];
